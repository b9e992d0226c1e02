"""Dask on loopback: one worker against two and against one machine, and the bytes moved."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import dask.array as da
import dask.dataframe as dd
import psutil
from distributed import Client, LocalCluster, wait

import lrcore

Workload = tuple[Callable[[], Any], Any, Callable[[], Any]]  # a model, its data, and that on Dask
SWEEPS = 10


def nystrom() -> Workload:
    rows = da.random.default_rng(0).random((300_000, 100), chunks=(75_000, -1)).astype("f")
    return lambda: lrcore.Nystrom(100, 1000), rows.compute(), lambda: rows


def als() -> Workload:
    frame = lrcore.datasets.make_ratings(70_000, 10_700, 30_000_000).to_frame("pandas")
    return (
        lambda: lrcore.ALS(alpha=0.5, max_iter=SWEEPS, tol=0),
        frame,
        lambda: dd.from_pandas(frame, 4, sort=False),
    )


def loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def timed_fit(model: Any, data: Any, runs: int = 3) -> tuple[float, float]:
    """The median of the seconds, and of the bytes sent between all processes."""
    figures = []
    for _ in range(runs):
        start, sent = time.perf_counter(), loopback_bytes()
        model.fit(data)
        figures.append((time.perf_counter() - start, loopback_bytes() - sent))
    seconds, moved = map(statistics.median, zip(*figures, strict=True))
    return round(seconds, 2), moved


def measure(workload: Callable[[], Workload]) -> dict[str, Any]:
    make, local, remote = workload()
    result = {"workload": workload.__name__, "two threads, s": timed_fit(make(), local)[0]}
    for n_workers in (1, 2):
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
            client.run(lambda: type(make()))  # imports are not part of a fit
            data = remote().persist()
            wait(data)
            client.rebalance()
            seconds, sent = timed_fit(make(), data)
            result |= {f"{n_workers} workers, s": seconds, "MB moved": round(sent / 1e6, 1)}
            if n_workers == 2 and "max_iter" in make().get_params():
                longer = timed_fit(make().set_params(max_iter=SWEEPS + 4), data, 1)[1]
                result["MB per iteration"] = round((longer - sent) / 4e6, 1)
    return result


if __name__ == "__main__":
    workloads = {workload.__name__: workload for workload in (nystrom, als)}
    parser = argparse.ArgumentParser("python -m bench.cluster", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=workloads)
    for name in parser.parse_args().workloads:
        print(json.dumps(measure(workloads[name])), flush=True)
