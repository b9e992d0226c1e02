"""Plots of results. Each draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .evaluation.docs import documented
from .evaluation.scoring import is_lower_better

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from .base.estimator import Estimator

__all__ = ["comparison", "components", "convergence", "embedding", "spectrum", "tradeoff"]
_MOST_CLASSES = 20


def require_matplotlib() -> Any:
    """matplotlib, which is imported only to draw, so that `help(lrcore)` needs none."""
    try:
        import matplotlib.lines
        import matplotlib.ticker
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("plots need matplotlib: pip install 'lrcore[plot]'") from error
    return matplotlib


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        require_matplotlib()
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    return ax


def _literal(text: object) -> str:
    """Text in which matplotlib sees no formula."""
    return str(text).replace("$", r"\$")


def _array(source: Any, *attributes: str) -> np.ndarray:
    """An array, or the first of these attributes that a fitted model has."""
    if not hasattr(source, "get_params"):
        return np.asarray(source, dtype=float)
    source._require_fitted()
    for name in attributes:
        if getattr(source, name, None) is not None:
            return np.asarray(getattr(source, name), dtype=float)
    raise ValueError(f"this {type(source).__name__} has no {' or '.join(attributes)} to plot")


@documented
def embedding(
    points: ArrayLike | Estimator, labels: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """The first two columns of `points`, coloured by `labels`.

    Parameters
    ----------
    points : array-like of shape (n_samples, n_components), or a model with `embedding_`
        The points.
    labels : array-like of shape (n_samples,), optional
        Up to 20 labels get a legend, and more numbers than that a colour bar. Of more texts than
        that, the rarest are drawn together in grey.
    $ax
    """
    points = _array(points, "embedding_")
    if points.ndim != 2 or points.shape[1] < 2 or not len(points):
        raise ValueError(f"expected points with at least two columns; got shape {points.shape}")
    if labels is not None and np.shape(labels) != points.shape[:1]:
        raise ValueError(f"expected {len(points)} labels; got shape {np.shape(labels)}")
    ax = _axes(ax)
    size = float(np.clip(15_000 / len(points), 1, 30))
    style: dict[str, Any] = {"s": size, "linewidths": 0, "rasterized": len(points) > 5000}
    x, y = points[:, 0], points[:, 1]
    ax.set(xlabel="component 1", ylabel="component 2")
    if labels is None:
        ax.scatter(x, y, **style)
        return ax
    labels = np.asarray(labels)
    labels = labels.astype(str) if labels.dtype == object else labels
    names, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(names) > _MOST_CLASSES and labels.dtype.kind in "iuf":
        ax.figure.colorbar(ax.scatter(x, y, c=labels, **style), ax=ax, label="label")
        return ax

    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
    paired = require_matplotlib().colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    colours = np.tile([0.9, 0.9, 0.9, 1], (len(names), 1))
    colours[shown] = paired[: len(shown)]
    # One scatter in the rows' order, so that no class hides the others.
    ax.scatter(x, y, c=colours[classes], **style)
    entries = [(_literal(names[at]), colours[at]) for at in shown]
    entries += [("other", (0.9, 0.9, 0.9))] * (len(names) > len(shown))
    handles = [
        require_matplotlib().lines.Line2D([], [], marker="o", ls="", color=colour)
        for _, colour in entries
    ]
    texts = [text for text, _ in entries]
    ax.legend(
        handles, texts, frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5)
    )
    return ax


@documented
def spectrum(values: ArrayLike | Estimator, ax: Axes | None = None) -> Axes:
    """Singular values, or a model's singular values or eigenvalues, with their cumulative energy.

    Energy is the sum of squared singular values, or of eigenvalues, as a share of those shown.

    Parameters
    ----------
    values : array-like, or a model with `singular_values_` or `eigenvalues_`
        The values, largest first.
    $ax
    """
    eigen = hasattr(values, "eigenvalues_") and not hasattr(values, "singular_values_")
    values = _array(values, "singular_values_", "eigenvalues_")
    if values.ndim != 1 or not values.any():
        raise ValueError("expected a list of singular values, not all zero")
    ax = _axes(ax)
    ranks, energy = np.arange(1, len(values) + 1), np.cumsum(values if eigen else values**2)
    ax.plot(ranks, values, marker="." if len(values) <= 100 else "", color="C0")
    ax.set(xlabel="component", yscale="log" if values.min() > 0 else "linear")
    ax.set_ylabel("eigenvalue" if eigen else "singular value", color="C0")
    ax.xaxis.set_major_locator(require_matplotlib().ticker.MaxNLocator(integer=True))
    right = ax.twinx()
    right.plot(ranks, energy / energy[-1], color="C1")
    right.set_ylim(0, 1.02)
    right.set_ylabel("cumulative energy of the components shown", color="C1")
    right.yaxis.set_major_formatter(require_matplotlib().ticker.PercentFormatter(1))
    return ax


@documented
def convergence(
    models: ArrayLike | Estimator | Mapping[str, ArrayLike | Estimator], ax: Axes | None = None
) -> Axes:
    """The loss at each iteration.

    Parameters
    ----------
    models : a model with `loss_history_`, a list of losses, or a mapping from names to either
        What to draw, one line each.
    $ax
    """
    named: Mapping[Any, Any] = models if isinstance(models, Mapping) else {None: models}
    histories = [_array(model, "loss_history_") for model in named.values()]
    if not histories or not all(history.ndim == 1 and history.size for history in histories):
        raise ValueError("expected at least one loss per model")
    ax = _axes(ax)
    lines = [ax.plot(np.arange(1, len(one) + 1), one, marker=".")[0] for one in histories]
    losses = np.concatenate(histories)
    wide = 0 < 20 * losses.min() < losses.max()
    ax.set(xlabel="iteration", ylabel="loss", yscale="log" if wide else "linear")
    ax.xaxis.set_major_locator(require_matplotlib().ticker.MaxNLocator(integer=True))
    if isinstance(models, Mapping):
        ax.legend(lines, [_literal(name) for name in named], frameon=False)
    return ax


def _label(measure: str) -> str:
    return f"{_literal(measure)} ({'lower' if is_lower_better(measure) else 'higher'} is better)"


def _estimate(result: Mapping[str, Any], metric: str) -> tuple[float, float, float]:
    """A measure, and the ends of its interval or of one standard deviation over folds."""
    folds = np.atleast_1d(result.get(metric, np.nan))
    mean, spread = float(folds.mean()), float(folds.std())
    return (
        mean,
        result.get(f"{metric}_low", mean - spread),
        result.get(f"{metric}_high", mean + spread),
    )


@documented
def comparison(
    results: pd.DataFrame | Mapping[str, Mapping[str, Any]],
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One measure of several models, the best on top.

    Parameters
    ----------
    results : the table from `compare`, or a mapping from names to results
        The table's intervals become error bars. So does one standard deviation over the folds of
        `cross_validate`; results of `evaluate` have none.
    metric : str, optional
        By default the one that `compare` tested, or else "rmse", or "ndcg" if no model predicts
        ratings. Models that lack it are left out.
    $ax
    """
    named = results if isinstance(results, Mapping) else results.to_dict("index")
    has_errors = any(np.isfinite(_estimate(result, "rmse")[0]) for result in named.values())
    metric = metric or getattr(results, "attrs", {}).get("metric", "rmse" if has_errors else "ndcg")
    found = {name: _estimate(result, metric) for name, result in named.items()}
    names = [name for name in found if np.isfinite(found[name][0])]
    if not names:
        raise ValueError(f"no model has a value for {metric!r}")
    names.sort(key=lambda name: found[name][0], reverse=is_lower_better(metric))
    means, lows, highs = np.transpose([found[name] for name in names])
    ax = _axes(ax)
    # Dots, not bars: differences are small beside the distance from zero.
    ax.errorbar(
        means, range(len(names)), xerr=np.maximum([means - lows, highs - means], 0), fmt="o"
    )
    for row, mean in enumerate(means):
        ax.annotate(f"{mean:#.4g}", (mean, row), (0, 7), textcoords="offset points", ha="center")
    ax.set_yticks(range(len(names)), [_literal(name) for name in names])
    ax.set_xlabel(_label(metric))
    ax.set_ylim(-0.6, len(names) - 0.4)
    ax.margins(x=0.12)
    ax.grid(axis="y", alpha=0.3)
    return ax


@documented
def tradeoff(
    results: Mapping[Any, Mapping[str, float]] | Sequence[Mapping[str, float]],
    x: str = "novelty",
    y: str = "ndcg",
    ax: Axes | None = None,
) -> Axes:
    """One measure against another, as a setting such as `novelty` grows.

    Parameters
    ----------
    results : mapping from settings to results of `evaluate`, or a list of results
        The points, which are joined in this order and labelled with their settings.
    x, y : str
        The measures.
    $ax
    """
    named = results if isinstance(results, Mapping) else dict(enumerate(results))
    if not named or not all(x in result and y in result for result in named.values()):
        raise ValueError(f"expected results that all have {x!r} and {y!r}")
    points = [(result[x], result[y]) for result in named.values()]
    ax = _axes(ax)
    ax.plot(*np.transpose(points), marker="o")
    for name, point in zip(named, points, strict=True):
        ax.annotate(_literal(name), point, (5, 5), textcoords="offset points")
    ax.set(xlabel=_label(x), ylabel=_label(y))
    ax.margins(0.1)
    return ax


@documented
def components(
    model: ArrayLike | Estimator,
    shape: tuple[int, ...] | None = None,
    n: int = 16,
    ax: Axes | None = None,
) -> Axes:
    """The first `n` rows of a model's `components_`, or of an array, as a grid of images.

    Each image has its own scale. With signs, red is positive and blue negative.

    Parameters
    ----------
    model : a model with `components_`, or array-like of shape (n_images, n_pixels)
        The images.
    shape : (height, width) or (height, width, 3), optional
        By default, a grey or colour square.
    n : int
        The most images.
    $ax
    """
    rows = np.atleast_2d(_array(model, "components_"))[:n]
    width = rows.shape[1]
    side, colour_side = math.isqrt(width), math.isqrt(width // 3)
    if not shape and width not in (side**2, 3 * colour_side**2):
        raise ValueError(f"rows of {width} values are no square images; pass shape=")
    shape = shape or ((side, side) if side**2 == width else (colour_side, colour_side, 3))
    if not rows.size or math.prod(shape) != width or len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise ValueError(f"rows of {width} values are no images of shape {shape}")
    signed = rows.min() < 0
    peaks = np.abs(rows).max(axis=1, keepdims=True)
    rows = rows / np.where(peaks > 0, peaks, 1)
    rows = (rows + 1) / 2 if signed else rows
    colours = require_matplotlib().colormaps["RdBu_r" if signed else "gray_r"]
    across = math.ceil(math.sqrt(len(rows)))
    tall, wide = shape[0] + 1, shape[1] + 1
    grid = np.full((math.ceil(len(rows) / across) * tall + 1, across * wide + 1, 3), 0.6)
    for at, row in enumerate(rows):
        top, left = at // across * tall + 1, at % across * wide + 1
        image = row.reshape(shape) if shape[2:] else colours(row.reshape(shape))[..., :3]
        grid[top : top + shape[0], left : left + shape[1]] = image
    ax = _axes(ax)
    ax.imshow(grid, interpolation="nearest")
    ax.set_axis_off()
    return ax
