"""Times lrcore beside its peers: one process, the same threads, alternating runs, medians."""

import ctypes
import gc
import itertools
import re
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import get_tags
from threadpoolctl import threadpool_info

import lrcore
from lrcore.base.estimator import Estimator

_CLASSES = {name: getattr(lrcore, name) for name in sorted(lrcore.__all__) if name[0].isupper()}
ESTIMATORS = {name: cls for name, cls in _CLASSES.items() if issubclass(cls, Estimator)}
# A contender is run again, up to MOST_RUNS times, until it has had this long.
SECONDS_EACH = 3.0
MOST_RUNS = 5


@dataclass
class Case:
    """One comparison. `contenders` maps a name to a call; lrcore's is named "lrcore".

    `quality` turns a call's result into the figure named by `metric`, outside the timing.
    A call under a millisecond is given `calls` per timing.
    """

    contenders: dict[str, Callable[[], Any]]
    metric: str = ""
    quality: Callable[[Any], float] | None = None
    calls: int = 1


@dataclass
class Measurement:
    times: list[float] = field(default_factory=list)
    peak_mb: float = 0
    quality: float | None = None


def fit_arguments(model: Estimator, X: Any) -> tuple[Any, ...]:
    """`X`, with made-up targets or times for a model that needs them."""
    if get_tags(model).target_tags.required:
        totals = np.asarray(X.sum(axis=1))
        return X, (totals > np.median(totals)).astype(int)
    if isinstance(model, lrcore.NextItem) and X.times is None:
        return (lrcore.Ratings(X.users, X.items, X.values, np.arange(len(X))),)
    return (X,)


def memory_mb(name: str) -> float:
    found = re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def run_once(call: Callable[[], Any], calls: int = 1) -> tuple[Any, float, float]:
    """The result, the seconds per call, and the peak resident memory added, in MB (Linux)."""
    gc.collect()
    time.sleep(0.1)  # lets the previous contender's spinning threads fall asleep
    Path("/proc/self/clear_refs").write_text("5")
    before = memory_mb("VmRSS")
    start = time.perf_counter()
    for _ in range(calls):
        result = call()
    return result, (time.perf_counter() - start) / calls, max(memory_mb("VmHWM") - before, 0)


def watched(call: Callable[[], Any]) -> tuple[float, float, float]:
    """Seconds, peak MB, and the longest gap between the moments when a signal was handled."""
    moments: list[float] = []
    ctypes.CDLL(None).malloc_trim(0)  # so that reuse of freed memory counts too

    def with_ticks() -> None:
        moments.append(time.perf_counter())
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
        moments.append(time.perf_counter())

    signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    return *run_once(with_ticks)[1:], max(b - a for a, b in itertools.pairwise(moments))


def machine() -> str:
    """The kernels that ran, which decide how seconds compare between rows."""
    blas = {pool.get("architecture") for pool in threadpool_info()} - {None}
    return f"{lrcore.build_info()['isa']}, OpenBLAS {' and '.join(sorted(blas))}"


def measure(case: Case) -> dict[str, Any]:
    measured = {name: Measurement() for name in case.contenders}
    for run in range(MOST_RUNS):
        for name, call in case.contenders.items():
            so_far = measured[name]
            if sum(so_far.times) * case.calls >= SECONDS_EACH:
                continue
            result, seconds, peak_mb = run_once(call, case.calls)
            so_far.times.append(seconds)
            so_far.peak_mb = max(so_far.peak_mb, peak_mb)
            if run == 0 and case.quality and result is not None:
                so_far.quality = float(case.quality(result))
            del result
    return {
        "metric": case.metric,
        "machine": machine(),
        "contenders": {
            name: {
                "seconds": float(f"{statistics.median(result.times):.4g}"),
                "runs": len(result.times),
                "peak_mb": round(result.peak_mb),
                "quality": None if result.quality is None else float(f"{result.quality:.5g}"),
            }
            for name, result in measured.items()
        },
    }
