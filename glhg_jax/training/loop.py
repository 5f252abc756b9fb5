"""The training loop: steps, logs, validation, checkpoints and a clean stop."""

import contextlib
import logging
import math
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import jax
import numpy as np
from jax.sharding import Mesh

from glhg_jax.base.errors import UserError
from glhg_jax.config import Config
from glhg_jax.data.batch import Batch
from glhg_jax.data.batches import Plan
from glhg_jax.data.feed import feed
from glhg_jax.devices.heap import release_freed_memory
from glhg_jax.devices.mesh import row_sharding
from glhg_jax.devices.processes import is_leader
from glhg_jax.devices.progress import progress_bar
from glhg_jax.model.generator import Params
from glhg_jax.store.checkpoints import Checkpoints
from glhg_jax.store.state import State
from glhg_jax.training.logs import MetricsLog
from glhg_jax.training.optimizer import learning_rate
from glhg_jax.training.run_directory import RunDirectory
from glhg_jax.training.step import Metrics

log = logging.getLogger(__name__)
_PROFILED_STEPS = 5


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C, so that the loop can save before it stops."""
    received: list[int] = []
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@dataclass(frozen=True)
class Loop:
    """`plan` lists every step's examples, so the step number is all that the input pipeline needs to resume."""

    config: Config
    mesh: Mesh
    examples: Batch
    plan: Plan
    validate_every: int
    train_step: Callable[..., tuple[State, Metrics]]
    validate: Callable[[Params], dict[str, float]]
    directory: RunDirectory
    checkpoints: Checkpoints

    def run(self, state: State, done: int) -> None:
        """Trains from step `done` to the end of the plan. A signal ends it early, with SystemExit."""
        metrics_log = MetricsLog(self.directory.path, done) if is_leader() else None
        with _stop_requests() as requests, contextlib.ExitStack() as ending:
            ending.callback(self.checkpoints.wait)
            bar = ending.enter_context(progress_bar("train", len(self.plan), "step", done))
            trace = ending.enter_context(contextlib.ExitStack())
            self._profile(done + 1, state, trace)
            for step, current, metrics, stop in self._steps(state, done, requests):
                bar.update()
                if metrics:
                    bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
                    self._record(step, current, metrics, stop, metrics_log)
                if step == done + 1:
                    release_freed_memory()
                self._profile(step + 1, current, trace)
        if stop:
            log.info("Stopped by %s and saved step %d. The same command resumes.", signal.Signals(stop).name, step)
            raise SystemExit(128 + stop)

    def _profile(self, next_step: int, state: State, trace: contextlib.ExitStack) -> None:
        first = self.config.train.profile_step
        if first and next_step in (first, first + _PROFILED_STEPS):
            jax.block_until_ready(state)
            trace.close()
            if next_step == first:
                trace.enter_context(jax.profiler.trace(str(self.directory.path / "tensorboard")))

    def _is_due(self, step: int, every: int) -> bool:
        return step % every == 0 or step == len(self.plan)

    def _steps(
        self, state: State, done: int, requests: list[int]
    ) -> Iterator[tuple[int, State, dict[str, float], int]]:
        """Each step, with its metrics if anything is due, and the number of a signal that all hosts have seen, or 0.

        The host reads a step's results only after it has queued the next, so the devices do not wait for it.
        """
        train, unread = self.config.train, []
        intervals = train.log_every, train.checkpoint_every, self.validate_every

        @cache
        def signal_per_device(number: int) -> jax.Array:
            mine = np.full(1, number, np.int32)
            return jax.make_array_from_callback((self.mesh.size,), row_sharding(self.mesh), lambda _: mine)

        for step in range(done + 1, len(self.plan) + 1):
            batch = feed(self.examples, self.plan[step - 1].reshape(self.config.mesh.accumulate, -1), self.mesh)
            rate = learning_rate(train, step, len(self.plan))
            scalars = np.float32(rate), np.uint32(train.seed), np.uint32(step)
            state, results = self.train_step(state, batch, *scalars, signal_per_device(max(requests, default=0)))
            unread.append((step, results))
            # Reads the previous step's results, unless they were due and so are already read.
            stop = int(self._read(*unread.pop(0))["signal"]) if len(unread) > 1 else 0
            metrics: dict[str, float] = {}
            if stop or any(self._is_due(step, every) for every in intervals):
                metrics = self._read(*unread.pop()) | {"learning_rate": rate}
                stop = int(metrics.pop("signal"))
            yield step, state, metrics, stop
            if stop:
                return

    def _read(self, step: int, results: Metrics) -> dict[str, float]:
        metrics = {name: float(value) for name, value in jax.device_get(results).items()}
        self._require_finite(step, metrics)
        return metrics

    def _require_finite(self, step: int, metrics: dict[str, float]) -> None:
        if broken := [name for name, value in metrics.items() if not math.isfinite(value)]:
            self.checkpoints.wait()
            saved = self.checkpoints.steps
            kept = f"the checkpoint of step {saved[-1]} is intact" if saved else "no checkpoint was written"
            advice = "Try a lower train.learning_rate"
            if self.config.needs():
                advice += ", or see whether an extension exceeds a capacity by using tokens that its token_loads omits"
            raise UserError(f"{broken[0]} is not finite at step {step}; {kept}. {advice}")

    def _record(self, step: int, state: State, metrics: dict[str, float], stop: int, rows: MetricsLog | None) -> None:
        train, validated = self.config.train, self._is_due(step, self.validate_every)
        self.directory.check_claim()
        if validated:
            scores = self.validate(state.params)
            self._require_finite(step, scores)
            log.info("step %d: validation %s", step, ", ".join(f"{name} {value:.2f}" for name, value in scores.items()))
            metrics = metrics | {f"validation_{name}": value for name, value in scores.items()}
        if rows and (validated or self._is_due(step, train.log_every)):
            rows.add({"step": step} | metrics)
        if stop or validated or self._is_due(step, train.checkpoint_every):
            if rows:
                rows.flush()
            self.checkpoints.save(step, state, metrics.get("validation_ppl"))
            release_freed_memory()
