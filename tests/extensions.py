"""The manual's extensions, and two more that use the rest of the interface."""

import contextlib
import re

import flax.linen as nn
import jax.numpy as jnp

from glhg_jax import extend
from glhg_jax.base.section import SETTINGS
from glhg_jax.config import GENERATORS, REASONERS, SELECTORS
from glhg_jax.studies.variants import VARIANTS
from tests.commands import ROOT

MANUAL = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"<!-- file: (\S+) -->\n```python\n(.*?)```", MANUAL, re.DOTALL))


@contextlib.contextmanager
def no_extensions():
    """Starts with none registered, and leaves what was there before."""
    before = {registry: registry.added for registry in (GENERATORS, REASONERS, SELECTORS, SETTINGS, VARIANTS)}
    for registry in before:
        registry.added = {}
    try:
        yield
    finally:
        for registry, added in before.items():
            registry.added = added


class GruStepper(extend.Stepper):
    def __init__(self, model, memory):
        self.model, self.memory = model, memory

    def start(self, hypotheses, steps, *, forks):
        return jnp.repeat(self.model.summary(self.memory)[:, None], hypotheses, 1)

    def step(self, state, tokens, position):
        state, output = self.model.rnn.cell(state, self.model.embed(tokens.clip(0)))
        return self.model.embed.attend(output), state


class Noted(extend.GraphReasoner):
    """Reads a turn's extra field as a text, adds nodes that are always real, and has a loss of its own."""

    def features(self, dialogue):
        return {"note": dialogue.turns[-1].extras.get("note", ""), "turns": len(dialogue.turns) / 10}

    def loss_weights(self):
        return {"turns_error": 0.25}

    @nn.compact
    def __call__(self, nodes, batch):
        for state in self.param("slots", nn.initializers.normal(1), (12, 1, nodes.states.shape[-1])):
            nodes = nodes.plus(state.repeat(len(batch.row), 0), batch.row != extend.PAD)
        memory = super().__call__(nodes, batch)
        error = nn.Dense(1)(memory.nodes[:, -1])[:, 0] - batch.features["turns"]
        return memory._replace(terms={"turns_error": error**2})


def register_all():
    for name, code in FILES.items():
        exec(code, {"__file__": name, "__name__": __name__})

    @extend.generator("stepped")
    class Stepped(GENERATORS.added["recurrent"].value):
        def stepper(self, params, prepared, batch, memory, capacity):
            return GruStepper(self.bind({"params": params}), memory)

    extend.reasoner("noted")(Noted)
