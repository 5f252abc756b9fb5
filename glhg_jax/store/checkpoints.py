"""Asynchronous, atomic checkpoints on Orbax: the newest two and the best are kept."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint.experimental.v1 as ocp
from etils import epath

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.base.files import is_remote
from glhg_jax.devices.processes import on_any_host, on_leader
from glhg_jax.model.generator import Params
from glhg_jax.store.state import State

log = logging.getLogger(__name__)
_MARKER = "commit_success.txt"


def _wide(leaf: jax.Array) -> Any:
    return jnp.float32 if leaf.dtype == jnp.bfloat16 else leaf.dtype


@jax.jit
def checksum(tree: Any) -> jax.Array:
    """The sum of the bit patterns, which is the same on any mesh. Orbax does not notice a changed byte."""
    sums = [jax.lax.bitcast_convert_type(leaf.astype(_wide(leaf)), jnp.uint32).sum() for leaf in jax.tree.leaves(tree)]
    return jnp.stack(sums).sum()


def _steps(directory: epath.Path) -> list[int]:
    """Finished checkpoints, oldest first. When done, a local one is renamed, and one in a bucket gets a marker."""
    paths = [path for path in directory.iterdir() if path.name.isdigit()] if directory.exists() else []
    return sorted(int(path.name) for path in paths if not is_remote(path) or (path / _MARKER).exists())


def _summary(directory: epath.Path, step: int) -> dict[str, Any]:
    return ocp.checkpointables_metadata(directory / str(step)).custom_metadata


def _perplexities(directory: epath.Path, steps: Sequence[int]) -> dict[int, float]:
    found = {}
    for step in steps:
        try:
            found[step] = _summary(directory, step)["ppl"]
        except Exception:  # Restoring it reports the damage.
            continue
    return {step: ppl for step, ppl in found.items() if ppl is not None}


def _load(directory: epath.Path, step: int, targets: dict[str, Any]) -> dict[str, Any] | None:
    """None, on every host, if any of them finds the checkpoint damaged."""
    cause = "another host could not read it"
    try:
        expected = _summary(directory, step)["checksums"]
        loaded = ocp.load_checkpointables(directory / str(step), targets)
    except Exception as error:  # Orbax, TensorStore and the JSON reader each have their own errors.
        loaded, cause = None, f"{type(error).__name__}: {first_line(error)}"
    if not on_any_host(loaded is None):
        if all(int(checksum(loaded[name])) == expected[name] for name in targets):
            return loaded
        cause = "its checksum is wrong"
    log.warning("The checkpoint of step %d is damaged: %s", step, cause)
    return None


def _first_intact(directory: epath.Path, steps: Sequence[int], targets: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    for step in steps:
        if loaded := _load(directory, step, targets):
            return step, loaded
    raise UserError(f"none of the checkpoints in {directory} can be read")


def _set_aside(directory: epath.Path, steps: Sequence[int]) -> None:
    for step in steps:
        if is_remote(directory):  # A bucket cannot rename a folder. Without its marker, Orbax clears it away.
            (directory / str(step) / _MARKER).unlink()
        else:
            (directory / str(step)).rename(directory / f"damaged-{step}-at-{time.time():.0f}")


def load_best(directory: epath.Path, target: Params) -> tuple[int, Params]:
    """The parameters with the lowest validation perplexity, or the newest if none was validated. Writes nothing."""

    def best_first() -> list[int]:
        steps = _steps(directory)
        scores = _perplexities(directory, steps)
        return sorted(steps, key=lambda step: (scores.get(step, math.inf), -step))

    steps = on_leader(best_first)
    require(steps, f"{directory.parent} has no checkpoint yet")
    step, loaded = _first_intact(directory, steps, {"params": target})
    return step, loaded["params"]


class _Keep:
    """The newest two, the best, and the best before the newest, so that damage to the newest loses nothing older."""

    def __init__(self, perplexities: dict[int, float]) -> None:
        self.perplexities = perplexities

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        steps = sorted(checkpoint.step for checkpoint in checkpoints)
        keep = set(steps[-2:])
        for among in (steps, steps[:-1]):
            if validated := [step for step in among if step in self.perplexities]:
                keep.add(min(validated, key=self.perplexities.__getitem__))
        return [checkpoint.step in keep for checkpoint in checkpoints]


class Checkpoints:
    """The writer. Only the holder of the run directory's lock makes one."""

    def __init__(self, directory: epath.Path) -> None:
        self._directory = directory
        self.steps = on_leader(lambda: _steps(directory))
        self._keep, self._checkpointer = _Keep({}), None
        self._pending: tuple[int, Any] | None = None

    def restore(self, target: State) -> tuple[int, State]:
        """The newest intact checkpoint. Damaged ones after it are set aside, so that their steps can be saved again."""
        step, loaded = _first_intact(self._directory, self.steps[::-1], target._asdict())
        damaged = [other for other in self.steps if other > step]
        self.steps = [other for other in self.steps if other <= step]
        on_leader(lambda: _set_aside(self._directory, damaged))
        self._keep.perplexities = dict(on_leader(lambda: list(_perplexities(self._directory, self.steps).items())))
        return step, State(**loaded)

    def save(self, step: int, state: State, perplexity: float | None) -> None:
        """Returns once the state is copied from the devices; the files are written in the background."""
        self.wait()
        if perplexity is not None:
            self._keep.perplexities[step] = perplexity
        parts = state._asdict()
        summary = {"ppl": perplexity, "checksums": {name: int(checksum(part)) for name, part in parts.items()}}
        try:
            checkpointer = self._checkpointer = self._checkpointer or self._open()
            self._pending = (
                step,
                checkpointer.save_checkpointables_async(step, parts, force=True, custom_metadata=summary),
            )
        except Exception as error:
            raise self._failure(step, error) from error

    def _open(self) -> Any:
        return ocp.training.Checkpointer(self._directory, preservation_policy=self._keep, cleanup_tmp_directories=True)

    def wait(self) -> None:
        if self._pending:
            (step, response), self._pending = self._pending, None
            try:
                response.result()
            except Exception as error:
                raise self._failure(step, error) from error
            self.steps.append(step)

    def _failure(self, step: int, error: Exception) -> UserError:
        intact = f"that of step {self.steps[-1]} is intact" if self.steps else "there is no earlier one"
        return UserError(f"could not write the checkpoint of step {step} ({first_line(error)}); {intact}")
