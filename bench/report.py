"""Turns bench/results into the tables of docs/benchmarks.md and its plot."""

import json
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
MARK = "<!-- Below this line is written by `python -m bench`. -->"
_YARDSTICKS = {"given", "cold", "Popular", "Baseline"}
_HEADER = """| Case | lrcore | Beside | Speed-up | Quality | Peak MB |
|---|--:|---|--:|---|--:|"""


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def _speed_ups(result: dict[str, Any]) -> dict[str, float]:
    contenders = result["contenders"]
    ours = contenders["lrcore"]["seconds"]
    peers = {name: peer for name, peer in contenders.items() if not name.startswith("lrcore")}
    return {name: peer["seconds"] / ours for name, peer in peers.items()}


def _row(title: str, result: dict[str, Any]) -> str:
    ours = result["contenders"]["lrcore"]
    others = sorted(result["contenders"].items(), key=lambda pair: pair[0].startswith("lrcore"))
    peers = {name: peer for name, peer in others if name != "lrcore"}
    qualities = [
        "–" if one["quality"] is None else f"{one['quality']:.4g}"
        for one in (ours, *peers.values())
    ]
    cells = (
        title,
        _duration(ours["seconds"]),
        "<br>".join(f"{name}: {_duration(peer['seconds'])}" for name, peer in peers.items()),
        "<br>".join(
            f"{ratio:,.{int(ratio < 100) + int(ratio < 4)}f}×"
            for ratio in _speed_ups(result).values()
        ),
        f"{result['metric']}: {' / '.join(qualities)}" if result["metric"] else "",
        " / ".join(f"{one['peak_mb']:,}" for one in (ours, *peers.values())),
    )
    return f"| {' | '.join(cells)} |"


def _plot(results: dict[str, dict[str, Any]]) -> None:
    """The cases in which lrcore or its fastest peer takes a second or more, less the yardsticks."""
    from matplotlib.figure import Figure

    bars = []
    for title, result in results.items():
        ratios = _speed_ups(result)
        if ratios and not _YARDSTICKS & ratios.keys():
            peer = min(ratios, key=ratios.__getitem__)
            if max(result["contenders"][name]["seconds"] for name in (peer, "lrcore")) >= 1:
                bars.append((ratios[peer], title, peer))
    bars.sort()
    figure = Figure(figsize=(11, 0.8 + 0.24 * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.barh([bar[1] for bar in bars], [bar[0] - 1 for bar in bars], left=1)
    for place, (ratio, _, peer) in enumerate(bars):
        axes.text(max(ratio, 1), place, f" {ratio:.3g}× {peer}", fontsize=7, va="center")
    axes.set(xscale="log", xlabel="speed-up over the fastest peer in the same run")
    axes.set_xlim(right=bars[-1][0] * 12)
    axes.margins(y=0.01)
    axes.tick_params("y", labelsize=7)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)


def write_report() -> None:
    suites = {file.stem: json.loads(file.read_text()) for file in sorted(RESULTS.glob("*.json"))}
    tables = [
        "\n".join([f"## Suite `{suite}`\n", _HEADER, *(_row(*case) for case in results.items())])
        for suite, results in suites.items()
    ]
    introduction = PAGE.read_text().partition(MARK)[0]
    PAGE.write_text(introduction + "\n\n".join([MARK, *tables]) + "\n")
    _plot({title: result for results in suites.values() for title, result in results.items()})
