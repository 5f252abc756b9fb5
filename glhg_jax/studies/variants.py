"""The paper's models as changes to a config, and the scores that the paper prints for them."""

from dataclasses import dataclass, field
from typing import Any

from glhg_jax.base.registry import Registry
from glhg_jax.config import Config
from glhg_jax.config_flags import read_config

# `corpus_digest` of ESConv with its standard split, the only corpus that the paper's scores say anything about.
ESCONV_DIGEST = "3c3a5da2591e57f4"
_TABLE_1 = ("ppl", "bleu_1", "bleu_2", "bleu_3", "bleu_4", "distinct_1", "distinct_2", "rouge_l")
_TABLE_4 = ("bleu_2", "bleu_4", "distinct_1", "rouge_l")
_SCRATCH_RECIPE = ("model.backbone", "scratch.", "train.learning_rate", "train.warmup_steps", "train.weight_decay")


@dataclass(frozen=True)
class Variant:
    """`printed` is its row in Table 1 or Table 4 of Peng et al. (2022)."""

    title: str
    changes: dict[str, Any]
    printed: dict[str, float] = field(default_factory=dict)
    from_scratch: bool = False

    def config(self, base: Config, seed: int) -> Config:
        changes: dict[str, Any] = {"train.seed": seed}
        if self.from_scratch and base.model.backbone != "scratch":
            recipe = read_config("esconv_scratch").flat()
            changes |= {key: value for key, value in recipe.items() if key.startswith(_SCRATCH_RECIPE)}
        return base.updated(changes | self.changes | ({"train.init_from": ""} if self.from_scratch else {}))


def _row(columns: tuple[str, ...], *scores: float) -> dict[str, float]:
    return dict(zip(columns, scores, strict=True))


_PLAIN = {"model.reasoner": "none"}
_DIALOGPT = {
    "model.backbone": "microsoft/DialoGPT-small",
    "model.chat_template": False,
    "data.history_length": 512,
    "train.init_from": "",
    "train.epochs": 2,
    "train.learning_rate": 1e-4,
    "train.warmup_steps": 100,
    "train.weight_decay": 0.01,
}


def _generator(name: str) -> dict[str, Any]:
    """All its parameters are new, so all learn at one rate."""
    return _PLAIN | {"model.generator": name, "train.new_parameter_scale": 1.0}


_BUILT_IN = {
    "glhg": Variant("GLHG", {}, _row(_TABLE_1, 15.67, 19.66, 7.57, 3.74, 2.13, 3.50, 21.61, 16.37)),
    "guided": Variant("Guided GLHG", {"model.generator": "guided", "model.problem_weight": 0.025}),
    "plain": Variant("Plain backbone", _PLAIN),
    "joint": Variant(
        "Joint",
        _PLAIN | {"model.predict_strategy": True},
        _row(_TABLE_1, 16.15, 17.08, 5.52, 2.16, 1.29, 2.71, 19.38, 15.51),
    ),
    "transformer": Variant(
        "Transformer from scratch", _PLAIN, _row(_TABLE_1, 81.55, 17.25, 5.66, 2.32, 1.31, 1.25, 7.29, 14.68), True
    ),
    "dialogue-gcn": Variant(
        "DialogueGCN",
        _generator("dialogue-gcn"),
        _row(_TABLE_1, 65.31, 14.82, 4.82, 1.79, 1.16, 1.89, 10.72, 14.26),
        True,
    ),
    "moel": Variant(
        "MoEL",
        _generator("moel") | {"scratch.decoder_layers": 1},
        _row(_TABLE_1, 62.93, 16.02, 5.02, 1.90, 1.14, 2.71, 14.92, 14.21),
        True,
    ),
    "mime": Variant(
        "MIME", _generator("mime"), _row(_TABLE_1, 43.27, 16.15, 4.82, 1.79, 1.03, 2.56, 12.33, 14.83), True
    ),
    "dialogpt": Variant("DialoGPT", _PLAIN | _DIALOGPT, {"ppl": 15.51, "bleu_2": 5.13, "rouge_l": 15.26}),
    "gpt2": Variant("GPT-2, in place of DialoGPT", _PLAIN | _DIALOGPT | {"model.backbone": "openai-community/gpt2"}),
    "encdec": Variant("EncDec", _generator("encdec"), from_scratch=True),
    "hred": Variant("HRED", _generator("hred"), from_scratch=True),
    "no-intention": Variant(
        "No local intention", {"model.use_intention": False}, _row(_TABLE_4, 6.58, 1.90, 2.95, 16.03)
    ),
    "no-cause": Variant("No global cause", {"model.use_situation": False}, _row(_TABLE_4, 6.01, 1.45, 3.12, 15.61)),
    "no-problem-loss": Variant(
        "No problem-type loss", {"model.problem_weight": 0}, _row(_TABLE_4, 6.15, 1.75, 3.58, 15.87)
    ),
    "no-graph": Variant("No graph reasoner", {"model.reasoner": "concat"}, _row(_TABLE_4, 5.83, 1.34, 2.96, 15.74)),
}
VARIANTS = Registry("variant", tuple(_BUILT_IN))
BASELINES = (
    "guided",
    "plain",
    "joint",
    "transformer",
    "dialogue-gcn",
    "moel",
    "mime",
    "dialogpt",
    "gpt2",
    "encdec",
    "hred",
)
ABLATIONS = ("no-intention", "no-cause", "no-problem-loss", "no-graph")


def usual_variants(base: Config) -> list[str]:
    """Those of a grid that names none. A from-scratch grid downloads no model."""
    left_out = ("gpt2", "dialogpt") if base.model.backbone == "scratch" else ("gpt2",)
    return [name for name in VARIANTS.names if name not in left_out]


def variant_named(name: str) -> Variant:
    return _BUILT_IN.get(name) or VARIANTS.added[name].value
