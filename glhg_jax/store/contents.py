"""Names a local model, table or re-ranker by what it holds, so that it may move but not change."""

import hashlib
from pathlib import Path

from glhg_jax.config import PATH_SETTINGS, Config

_WHAT_COUNTS = ("*.safetensors", "*.bin", "*.msgpack", "tokenizer.json", "vocab.json", "**/_CHECKPOINT_METADATA")
_SAMPLES, _SAMPLE_BYTES = 256, 2**16


def _digest(path: Path) -> str:
    """A large file is sampled at even distances, which any training changes."""
    digest = hashlib.sha256()
    for file in [path] if path.is_file() else sorted(file for name in _WHAT_COUNTS for file in path.glob(name)):
        size = file.stat().st_size
        with file.open("rb") as opened:
            for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                opened.seek(start)
                digest.update(opened.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]


def contents_of(config: Config) -> dict[str, str]:
    """A digest for each setting that names something on this machine. A corpus has a digest of its own."""
    settings = config.flat()
    paths = {
        key: Path(settings[key]).expanduser() for key, word in PATH_SETTINGS.items() if settings[key] not in (word, "")
    }
    return {key: _digest(path) for key, path in paths.items() if key != "data.source" and path.exists()}
