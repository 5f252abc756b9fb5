"""COMET: infers what a speaker intends, with the project's own transformer and beam search."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import jax
import tokenizers

from glhg_jax.base import shipped
from glhg_jax.base.errors import require
from glhg_jax.base.files import cache_directory
from glhg_jax.config import Config
from glhg_jax.data.batch import Batch
from glhg_jax.data.dialogue import Dialogue, Turn, contexts
from glhg_jax.data.tokenizer import Tokenizer
from glhg_jax.devices.mesh import make_mesh
from glhg_jax.devices.progress import progress_bar
from glhg_jax.inference.predictor import Predictor
from glhg_jax.intentions.prompts import as_event, is_answer, prompt
from glhg_jax.pretrained.backbone import pretrained_backbone
from glhg_jax.store.intention_table import Table, key, read_table, write_table
from glhg_jax.store.manifest import Manifest
from glhg_jax.store.saved import is_saved_model, load_params
from glhg_jax.store.saved import read_manifest as read_saved_manifest
from glhg_jax.store.state import abstract_params, divided, make_params

# COMET is the plain backbone: a prompt is a one-turn history, and its answer is the reply.
PLAIN = {"model.reasoner": "none", "model.use_situation": False, "model.use_intention": False}
_INFERENCE = {
    "data.history_length": 64,
    "data.reply_length": 12,
    "decode.method": "beam",
    "decode.beams": 3,
    "decode.length_penalty": 0.0,
    "decode.min_length": 0,
    "decode.max_length": 12,
}
_UTTERANCES_PER_SAVE = 2048
# Model-written events that test a checkpoint. They differ so much that any working model tells them apart.
PROBES = {
    "PersonX makes a sandwich": "to eat",
    "PersonX goes to bed early": "to get some sleep",
    "PersonX studies for the exam": "to get a good grade",
    "PersonX applies for a job": "to make money",
    "PersonX goes to the gym": "to get in shape",
    "PersonX washes the dishes": "to have clean dishes",
    "PersonX buys PersonY flowers": "to show love",
    "PersonX watches a comedy": "to be entertained",
}


def as_dialogue(event: str, answer: str | None, decoder_only: bool) -> Dialogue:
    return Dialogue((Turn(prompt(event, decoder_only), True), *([] if answer is None else [Turn(answer, False)])))


def _examples(manifest: Manifest, pairs: Iterable[tuple[str, str | None]]) -> Batch:
    dialogues = [as_dialogue(*pair, manifest.architecture.decoder_only) for pair in pairs]
    return manifest.encoder()([contexts(dialogue, 0)[0] for dialogue in dialogues], [""] * len(dialogues))


def _with_prefix_space(tokenizer: Tokenizer) -> Tokenizer:
    backend = tokenizers.Tokenizer.from_str(tokenizer.backend.to_str())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
    return dataclasses.replace(tokenizer, backend=backend)


def _with_likeliest_prefix(predictor: Predictor) -> Predictor:
    """Fine-tuning scripts differ in their decoder prefix and in a space before each text. Few checkpoints say which."""
    shape, tokenizer = predictor.manifest.architecture, predictor.manifest.tokenizer
    options = [
        predictor.with_manifest(architecture=dataclasses.replace(shape, prefix=prefix), tokenizer=spacing)
        for prefix in dict.fromkeys([shape.prefix, shape.prefix[:1], shape.prefix[-1:]])
        for spacing in ([tokenizer, _with_prefix_space(tokenizer)] if shape.family == "bart" else [tokenizer])
    ]
    return min(options, key=lambda x: float(x.score(_examples(x.manifest, PROBES.items())).token_nll.sum()))


def _open(name: str) -> Predictor:
    # Each host runs the model alone: hosts' caches may differ, and so may the prompts that are left to run.
    mesh = make_mesh(devices=jax.local_devices())
    if is_saved_model(name):
        saved = read_saved_manifest(name, {})
        require(saved.config.updated(PLAIN) == saved.config, f"{name} is a dialogue model, not an intention model")
        config = Config(model=saved.config.model).updated(_INFERENCE)
        manifest = dataclasses.replace(saved, config=config)
        return Predictor(manifest, load_params(name, manifest, mesh), mesh)
    architecture, tokenizer, weights = pretrained_backbone(name)
    manifest = Manifest(Config().updated(PLAIN | _INFERENCE), architecture, tokenizer)
    params = make_params(manifest.model(), abstract_params(manifest.model(), mesh), weights)
    return _with_likeliest_prefix(Predictor(manifest, params, mesh))


class Comet:
    """`rewrite` turns "I" into "PersonX" before asking."""

    def __init__(self, predictor: Predictor, rewrite: bool) -> None:
        self._predictor, self._rewrite = predictor, rewrite

    @classmethod
    def load(cls, name: str, rewrite: bool = True) -> "Comet":
        """A COMET-BART checkpoint by folder or hub name, or a run or an export of `intentions train`."""
        comet = cls(_open(name), rewrite)
        if name == str(shipped.INTENTION_MODEL):
            return comet
        answers = comet._cached(list(PROBES))
        faults = {
            "empty": answers.count(""),
            "identical": Counter(answers).most_common(1)[0][1],
            "copied": sum(
                answer.startswith(event[:12].lower())
                for answer, event in zip(map(str.lower, answers), PROBES, strict=True)
            ),
        }
        for fault, count in faults.items():
            require(
                2 * count <= len(PROBES), f"{name} gives mostly {fault} answers, so it is not a working COMET model"
            )
        return comet

    def infer(self, events: Sequence[str]) -> list[str]:
        """For each event the best beam that is not "none", or "" if there is no other."""
        examples = _examples(self._predictor.manifest, ((event, None) for event in events))
        beams = [generated.candidates for generated in self._predictor.generate(examples)]
        return [next((beam.text.strip(" .") for beam in options if is_answer(beam.text)), "") for options in beams]

    def annotate(self, utterances: Sequence[str], *, cache: bool) -> Table:
        events = [as_event(utterance, self._rewrite) for utterance in utterances]
        return dict(zip(map(key, utterances), self._cached(events) if cache else self.infer(events), strict=True))

    @cached_property
    def _digest(self) -> str:
        from glhg_jax.store.checkpoints import checksum  # Orbax is slow to import, and a chat does without it.

        manifest = self._predictor.manifest
        identity = (
            int(checksum(divided(manifest.model(), self._predictor.params)[0])),
            manifest.base,
            manifest.architecture,
            manifest.tokenizer.encode(["to"]),
            manifest.config.decode,
            manifest.config.data,
        )
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:24]

    def _cached(self, events: Sequence[str]) -> list[str]:
        """Answers are stored as they come, by model and prompt, so that an interrupted job loses little."""
        path, names = cache_directory("intentions") / f"{self._digest}.json", [key(prompt(event)) for event in events]
        table = read_table(path) if path.exists() else {}
        waiting = list({name: event for name, event in zip(names, events, strict=True) if name not in table}.items())
        with progress_bar("intentions", len(waiting), "utterance") as bar:
            for start in range(0, len(waiting), _UTTERANCES_PER_SAVE):
                chunk = dict(waiting[start : start + _UTTERANCES_PER_SAVE])
                table |= zip(chunk, self.infer(list(chunk.values())), strict=True)
                write_table(path, table, "a cache of one model's answers, by prompt")
                bar.update(len(chunk))
        return [table[name] for name in names]
