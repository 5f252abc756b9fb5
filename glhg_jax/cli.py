"""What every command shares: results on stdout, logs on stderr, and one line for a user's mistake."""

import argparse
import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import NoReturn

from tqdm import tqdm

from glhg_jax.base.errors import UserError

_INTERRUPTED = 130
# Importing and tracing make millions of objects, which Python's default of 700 would search again and again.
_OBJECTS_PER_COLLECTION = 100_000


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **{"allow_abbrev": False, **kwargs})  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see --help)")


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def _fail(status: int) -> NoReturn:
    if "jax" in sys.modules and (status == _INTERRUPTED or sys.modules["jax"].distributed.is_initialized()):
        # An orderly exit would wait for other processes that wait for this one, or crash a compilation under way.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def run(main: Callable[[Sequence[str]], None]) -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # For a terminal that cannot show every character.
    log = logging.getLogger("glhg_jax")
    log.addHandler(_AboveProgressBars())
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs at length what we then report in a line.
    try:
        main(sys.argv[1:])
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        _fail(1)
    except KeyboardInterrupt:
        _fail(_INTERRUPTED)
    except Exception:
        traceback.print_exc()
        _fail(1)
