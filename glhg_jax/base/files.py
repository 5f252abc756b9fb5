"""Reading and writing text and JSON, on a local disk or in a bucket."""

import contextlib
import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from etils import epath

from glhg_jax.base.errors import UserError

PathLike = str | os.PathLike[str]
_SPACE = re.compile(r"\s*")


def is_remote(path: PathLike) -> bool:
    return "://" in str(epath.Path(path))


def locate(path: PathLike) -> epath.Path:
    """An absolute local path, or a bucket's."""
    return epath.Path(path if is_remote(path) else Path(path).expanduser().resolve())


def cache_directory(name: str) -> Path:
    """A folder, private to the user, for what can be made again. `GLHG_CACHE` moves it."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("GLHG_CACHE") or home / "glhg_jax").expanduser()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(mode=0o700, exist_ok=True)
    return root / name


def read_text(path: PathLike) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        return epath.Path(path).expanduser().read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        raise UserError(f"{path}: no such file") from None
    except IsADirectoryError:
        raise UserError(f"{path} is a folder; a file is needed") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def read_lines(path: PathLike) -> list[str]:
    """Unlike str.splitlines, it takes no other character for the end of a line."""
    return [line.removesuffix("\n") for line in io.StringIO(read_text(path), newline=None)]


def _json_values(path: PathLike) -> Iterator[Any]:
    text, decoder, position = read_text(path), json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {error.lineno}, column {error.colno}: not JSON ({error.msg})") from None
        except RecursionError:
            raise UserError(f"{path} is nested too deeply") from None
        except ValueError:
            raise UserError(f"{path} holds a number with too many digits") from None
        yield value


def fold_name(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def fold_keys(value: Any, where: str) -> dict[str, Any]:
    """A JSON object with its keys in lower_snake_case, so that "Problem Type" finds `problem_type`."""
    if not isinstance(value, dict):
        raise UserError(f"{where}: expected a JSON object, found {type(value).__name__}")
    return {fold_name(str(key)): item for key, item in value.items()}


def read_records(path: PathLike, text_as: str = "") -> list[tuple[str, dict[str, Any]]]:
    """The objects of a JSON array or JSON Lines file, each with the place to name in an error.

    With `text_as`, a text stands for an object that has it under that name.
    """
    records = [item for value in _json_values(path) for item in (value if isinstance(value, list) else [value])]
    if not records:
        raise UserError(f"{path} holds no records")
    records = [{text_as: item} if text_as and isinstance(item, str) else item for item in records]
    places = [f"{path}, record {number}" for number in range(1, len(records) + 1)]
    return [(where, fold_keys(record, where)) for where, record in zip(places, records, strict=True)]


def text_field(record: Mapping[str, Any], where: str, *names: str, required: bool = True) -> str:
    """The first of `names` that a record has. An optional field that is absent or null is ""."""
    for name in names:
        if (value := record.get(name)) is not None:
            if not isinstance(value, str):
                raise UserError(f'{where}: "{name}" must be text, found {type(value).__name__}')
            # JSON can spell half a surrogate pair, which no tokenizer or file accepts.
            return value.encode("utf-8", "replace").decode()
    if required:
        raise UserError(f"{where}: missing field " + " or ".join(f'"{name}"' for name in names))
    return ""


def number_field(record: Mapping[str, Any], where: str, name: str) -> float | None:
    """None where the field is absent or null."""
    if (value := record.get(name)) is None:
        return None
    try:
        return float(str(value))
    except ValueError:
        raise UserError(f'{where}: "{name}" must be a number') from None


def read_versioned(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """A JSON file that this package wrote, refused if it is another kind of file or from a later release."""
    record = read_records(path)[0][1]
    check_version(record, path, kind, version)
    return record


def check_version(header: Mapping[str, Any], path: PathLike, kind: str, version: int) -> None:
    if header.get("format") != kind or not isinstance(header.get("version"), int):
        raise UserError(f'{path} is not a "{kind}" file')
    if header["version"] > version:
        raise UserError(
            f"{path} has format version {header['version']}, this release reads {version}: upgrade glhg_jax"
        )


def write_bytes(path: PathLike, data: bytes, *, private: bool = False) -> None:
    """Replaces a file whole: a reader, or a crash, sees the old content or the new.

    The file keeps its permissions. One that is `private`, as any with conversations must be, is its owner's alone.
    """
    if is_remote(path):
        epath.Path(path).write_bytes(data)  # An object appears only once its upload is complete.
        return
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        target.write_bytes(data)  # A pipe or a device, such as /dev/stdout, cannot be replaced.
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        partial.touch(0o600 if private or target.exists() else 0o666)
        partial.write_bytes(data)
        if target.exists() and not private:
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def new_folder(path: PathLike) -> Iterator[epath.Path]:
    """A folder to fill, which on a local disk takes its name only when it is complete."""
    target = locate(path)
    if is_remote(target):
        yield target
        return
    partial = Path(target).with_name(f".{target.name}.{os.getpid()}.partial")
    partial.mkdir(parents=True)
    try:
        yield epath.Path(partial)
        partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_json(path: PathLike, value: Any, *, private: bool = False) -> None:
    write_bytes(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode(), private=private)


def json_lines(rows: Iterable[Mapping[str, Any]]) -> bytes:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode("utf-8", "replace")
