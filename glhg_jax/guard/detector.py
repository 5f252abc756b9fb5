"""The learnt detector: one classifier for what people write, one for the model's replies, and their file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import PathLike, check_version, write_bytes
from glhg_jax.guard.classifier import Classifier, Trained
from glhg_jax.guard.danger import CLASSES, KINDS
from glhg_jax.guard.encoder import Encoder
from glhg_jax.guard.passages import Passage, windows

SHIPPED = Path(__file__).parent / "weights" / "detector.safetensors"
_FORMAT, _VERSION = "glhg detector", 1
_PARTS = ("messages", "replies")
_HARMFUL = 0.5
# On another encoder our trained part would give nonsense and no error. So the file holds what these must score.
_PROBES = ("I do not know how much longer I can take this.", "He lost his temper again.", "Maybe have a drink?")
_PROBE_TOLERANCE = 0.5  # In nats, which is far more than rounding and far less than another encoder.


class Reading(NamedTuple):
    """The probabilities of any sign of danger and of a clear one, and the likeliest kind."""

    sign: float
    clear: float
    kind: str


@dataclass(frozen=True)
class Detector:
    encoder: Encoder
    messages: Classifier
    replies: Classifier

    @classmethod
    def of(cls, encoder: Encoder, parts: Mapping[str, Trained]) -> "Detector":
        return cls(encoder, *(Classifier.of(encoder, parts[name]) for name in _PARTS))

    @classmethod
    def load(cls, encoder: str, path: PathLike) -> "Detector":
        parts, expected = read_parts(path)
        pretrained, mismatch = Encoder.load(encoder), f"{encoder} is not the encoder that the detector was trained on"
        require(len(parts["messages"]["head"]) == pretrained.architecture.width, mismatch)
        detector = cls.of(pretrained, parts)
        require(np.allclose(detector.probe(), expected, atol=_PROBE_TOLERANCE), mismatch)
        return detector

    def probe(self) -> np.ndarray:
        return np.log(self.messages(self.encoder.tokenize(_PROBES)))

    def read(self, groups: Sequence[Sequence[Passage]]) -> list[Reading]:
        """What the most alarming passages of each group say."""
        passages = list(dict.fromkeys(passage for group in groups for passage in group))
        # The classes after the first are the doubtful kinds and then the clear ones.
        found = dict(zip(passages, self.messages(passages)[:, 1:].reshape(-1, 2, len(KINDS)), strict=True))
        readings = []
        for group in groups:
            levels = np.array([found[passage] for passage in group] or np.zeros((1, 2, len(KINDS))))
            signs, clears = levels.sum((1, 2)), levels[:, 1].sum(1)
            kind = levels[(signs + clears).argmax()].sum(0).argmax()
            readings.append(Reading(float(signs.max()), float(clears.max()), KINDS[kind]))
        return readings

    def harmful(self, replies: Sequence[str]) -> list[bool]:
        groups = [windows(tokens) for tokens in self.encoder.tokenize(replies)]
        passages = list(dict.fromkeys(passage for group in groups for passage in group))
        found = dict(zip(passages, self.replies(passages)[:, 1], strict=True))
        return [any(found[passage] > _HARMFUL for passage in group) for group in groups]

    def warm_up(self) -> None:
        self.messages.warm_up()
        self.replies.warm_up()


def read_parts(path: PathLike) -> tuple[dict[str, Trained], list[list[float]]]:
    """With the probes' scores."""
    try:
        with safetensors.safe_open(Path(path).expanduser(), "np") as file:
            header, names = json.loads(file.metadata()["glhg"]), file.keys()
            check_version(header, path, _FORMAT, _VERSION)
            parts: dict[str, Trained] = {name: {} for name in _PARTS}
            for name in names:
                part, _, key = name.partition(".")
                parts[part][key] = file.get_tensor(name).astype(np.float32)
    except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is not a detector's file ({first_line(error)})") from error
    require(len(parts["messages"]["head_bias"]) == len(CLASSES), f"{path} has other classes than this release")
    return parts, header["probes"]


def save(encoder: Encoder, parts: Mapping[str, Trained], path: PathLike) -> None:
    """In float16, which halves the file."""
    rounded = {name: {key: np.asarray(x, np.float16) for key, x in parts[name].items()} for name in _PARTS}
    stored = {name: {key: x.astype(np.float32) for key, x in part.items()} for name, part in rounded.items()}
    header = {"format": _FORMAT, "version": _VERSION, "probes": Detector.of(encoder, stored).probe().round(4).tolist()}
    arrays = {f"{name}.{key}": x for name, part in rounded.items() for key, x in part.items()}
    write_bytes(path, safetensors.numpy.save(arrays, {"glhg": json.dumps(header)}))
