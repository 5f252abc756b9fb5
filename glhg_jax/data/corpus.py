"""From `data.source` to the training, validation and test dialogues."""

import contextlib
import dataclasses
import hashlib
import importlib.util
import json
import re
from pathlib import Path

from glhg_jax.base.errors import UserError, require
from glhg_jax.base.files import cache_directory
from glhg_jax.base.hub import Repository, is_hub_name
from glhg_jax.config import DataConfig
from glhg_jax.data.dialogue import SPLITS, Corpus, Dialogue
from glhg_jax.data.layouts import USUAL, Naming
from glhg_jax.data.readers import SPLIT_NAMES, SUFFIXES, dialogue_files, read_dialogues
from glhg_jax.data.splits import fingerprint, hashed_split, is_esconv, shuffled_split

SAMPLE = Path(__file__).parent / "sample" / "dialogues.jsonl"
MAX_TURNS = 5000
_MISC_ENDING = "withstrategy_short"
_SPLIT_WORD = re.compile(r"(?<![a-z])train(?![a-z])", re.IGNORECASE)
# These packages' source is part of the cache's key, so that no reader meets what an earlier one stored.
_READING_CODE = ("data", "base")


def _named_for(folder: Path, split: str) -> list[Path]:
    readable = (path for path in sorted(folder.iterdir()) if path.is_dir() or path.suffix.lower() in SUFFIXES)
    return [path for path in readable if path.stem.lower().removesuffix(_MISC_ENDING) in SPLIT_NAMES[split]]


def _split_file(folder: Path, split: str) -> Path:
    found = _named_for(folder, split)
    require(found, f"{folder} has no {split} split: expected {SPLIT_NAMES[split][0]}.txt, .json, .jsonl or .csv")
    require(len(found) == 1, f"{folder} has several {split} files: {', '.join(path.name for path in found)}")
    return found[0]


def _source_files(source: str) -> list[Path]:
    """One file to be split, or one per split. A folder of dialogues counts as a file."""
    if source == "sample":
        return [SAMPLE]
    if is_hub_name(source):
        return [Repository(source, "dataset").fetch(f"{SPLIT_NAMES[split][0]}.txt") for split in SPLITS]
    path = Path(source).expanduser()
    require(source and path.exists(), f'data.source "{source}": no such file or folder')
    if not path.is_dir():
        return [path]
    if any(_named_for(path, split) for split in SPLITS):
        return [_split_file(path, split) for split in SPLITS]
    # Divided anew, files such as my_train.json and my_test.json would be mixed.
    splits = [file.name for file in dialogue_files(path) if _SPLIT_WORD.search(file.stem)]
    require(
        not splits, f"{path} has no train split: name {min(splits, default='')} and the others train, valid and test"
    )
    return [path]


def local_files(source: str) -> list[Path]:
    """A source's files, if it is on this machine."""
    path = Path(source).expanduser()
    with contextlib.suppress(UserError):  # Whoever reads the source reports that.
        parts = _source_files(source) if source == "sample" or path.exists() else []
        return [file for part in parts for file in dialogue_files(part)]
    return []


def _divide(dialogues: list[Dialogue], path: Path) -> Corpus:
    """By the file's own "split" field if it has one, and otherwise automatically."""
    unassigned = [number for number, dialogue in enumerate(dialogues, 1) if not dialogue.split]
    if len(unassigned) == len(dialogues):
        count = len(set(map(fingerprint, dialogues)))
        require(count >= 3, f"{path} holds {count} different dialogue(s); three splits need at least 3")
        return shuffled_split(dialogues) if is_esconv(dialogues) else hashed_split(dialogues)
    require(not unassigned, f'{path}, dialogue {min(unassigned, default=0)}: lacks the "split" that others have')
    corpus = {split: [dialogue for dialogue in dialogues if dialogue.split == split] for split in SPLITS}
    for split, members in corpus.items():
        require(members, f'{path}: no dialogue has the "split" {split}')
    return corpus


def _dialogues(path: Path, naming: Naming) -> list[Dialogue]:
    dialogues = read_dialogues(path, naming)
    for number, dialogue in enumerate(dialogues, 1):
        require(
            len(dialogue.turns) <= MAX_TURNS,
            f"{path}, dialogue {number}: has over {MAX_TURNS:,} turns; do several dialogues share an id?",
        )
    return dialogues


def _read(files: list[Path], naming: Naming) -> Corpus:
    parts = [_dialogues(path, naming) for path in files]
    corpus = dict(zip(SPLITS, parts, strict=True)) if len(parts) > 1 else _divide(parts[0], files[0])
    for split, members in corpus.items():
        require(all(d.split in ("", split) for d in members), f'the {split} file has dialogues with another "split"')
    return {split: [dataclasses.replace(d, split="") for d in members] for split, members in corpus.items()}


def load_corpus(source: str, naming: Naming = USUAL) -> Corpus:
    files = _source_files(source)
    if not importlib.util.find_spec("array_record"):
        return _read(files, naming)  # The builder's file format is published for Linux only.
    from glhg_jax.data.builder import prepared_corpus  # A slow import, which a mistyped source need not wait for.

    contents = [dialogue_files(part) for part in files]
    key = hashlib.sha256(repr((naming, [[file.suffix for file in part] for part in contents])).encode())
    code = (path for name in _READING_CODE for path in sorted((Path(__file__).parents[1] / name).glob("*.py")))
    for path in [*(file for part in contents for file in part), *code]:
        key.update(hashlib.sha256(path.read_bytes()).digest())
    return prepared_corpus(lambda: _read(files, naming), cache_directory("corpora") / key.hexdigest()[:24])


def corpus_for(data: DataConfig, digest: str = "") -> Corpus:
    """`digest` is that of a stored run or result. Before format version 2, every single file got ESConv's shuffle."""
    naming = Naming.of(data)
    corpus = load_corpus(data.source, naming)
    if digest in ("", corpus_digest(corpus)) or len(_source_files(data.source)) > 1:
        return corpus
    shuffled = shuffled_split(all_dialogues(data.source, naming))
    return shuffled if corpus_digest(shuffled) == digest else corpus


def all_dialogues(source: str, naming: Naming = USUAL) -> list[Dialogue]:
    """A source's dialogues, unsplit, however few."""
    return [dialogue for path in _source_files(source) for dialogue in _dialogues(path, naming)]


def corpus_digest(corpus: Corpus) -> str:
    """Names the dialogues and their order, whatever file layout they came in. Runs store it, so it must not change."""
    content = [
        [(d.situation, d.problem_type, [(t.text, t.seeker, t.strategy, t.intention) for t in d.turns]) for d in members]
        for members in (corpus.get(split, []) for split in SPLITS)
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def extras_digest(corpus: Corpus) -> str:
    """Names the extra fields, which `corpus_digest` leaves out."""
    content = [[d.extras, *(turn.extras for turn in d.turns)] for split in SPLITS for d in corpus.get(split, [])]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
