"""Downloads the published knowledge files, once, into the cache."""

import http.client
import logging
import os
import shutil
import urllib.request
import zipfile
from pathlib import Path

from glhg_jax.base.errors import UserError, first_line
from glhg_jax.base.files import cache_directory

log = logging.getLogger(__name__)
_ATOMIC = "atomic2020_data-feb2021"
# Each address, with the file to take out of it if it is a zip archive.
FILES = {
    f"https://ai2-atomic.s3-us-west-2.amazonaws.com/data/{_ATOMIC}.zip": f"{_ATOMIC}/train.tsv",
    "https://ttic.uchicago.edu/~kgimpel/comsense_resources/train100k.txt.gz": "",
}
_SECONDS_OF_SILENCE = 30


def _fetch(address: str, member: str) -> Path:
    target = cache_directory("knowledge") / (member.replace("/", "-") or address.rpartition("/")[2])
    if target.exists():
        return target
    log.info("Downloading %s", address)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with urllib.request.urlopen(address, timeout=_SECONDS_OF_SILENCE) as response, partial.open("wb") as file:
            shutil.copyfileobj(response, file)
            if response.length:  # What is left of the announced length.
                raise OSError("the connection closed early")
        if member:
            with zipfile.ZipFile(partial) as archive:
                content = archive.read(member)
            partial.write_bytes(content)
        return partial.replace(target)
    except (OSError, http.client.HTTPException, zipfile.BadZipFile, KeyError) as error:
        cause = first_line(error)
        raise UserError(f"could not download {address} ({cause}); docs/reranking.md lists files for --pairs") from error
    finally:
        partial.unlink(missing_ok=True)


def published_files() -> list[Path]:
    return [_fetch(address, member) for address, member in FILES.items()]
