"""The choice of a blended model's constants on held-out clicks.

A trial must cost milliseconds. So only a sample of the items are targets, whose neighbours and Gram
matrices serve every ridge; one basis serves every rank; and only each user's plausible items are
scored, part by part, so that a trial computes again just the part that it changes.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import as_csr, reduce_rows, select_rows, transpose
from ..._ops.products import multiply, sampled_products
from ..._ops.ratings.item_weights import catalogue, sampled_sparse_products, top_blended
from ..._ops.ratings.top_lists import Request, TopLists, top_products
from ..._runtime.progress import progress
from ..tuning.search import Scale, choose, line_search
from ..tuning.shortlists import Shortlists
from .blend import Blend, Constants, factor_scales, sharpened
from .local_ridge import most_targets, only_into, scaled
from .scoring import ItemModel, folded, history_scales, priors
from .spectral import Spectrum, random_spectrum, refined
from .tasks import Task, Validation

# A search needs this many clicks, and judges by this many at most.
_FEWEST_CLICKS, _MOST_HELD = 200, 40_000
# What one step from a typical value costs: about the loss's variance over a good step's gain.
_STEP_COST = 1.5
# A chosen value is rounded to so many places per step, which is finer than the loss can tell.
_PLACES_PER_STEP = 4
# Shortlists are made again if a constant has moved this many steps from where they were made.
_FAR = 2
# The search has this share of the neighbours, up to this many.
_NEIGHBOR_SHARE, _MOST_NEIGHBORS = 2 / 3, 200
# It has this many targets or this share of the items, whichever is more.
_LEAST_TARGETS, _LEAST_SHARE = 10_000, 1 / 8
# The widest basis: 1,024 columns did no better on validation rows. It has at most so many entries.
_MOST_RANK, _MOST_BASIS_ENTRIES = 512, 1 << 27
# The rank of the low-rank part whose own favourites widen the shortlists.
_BROAD_RANK = 32
# An exponent's typical value on validation rows of six sets, its step, and its bounds.
_EXPONENTS = {
    "target_power": (-0.2, 0.1, -1, 0.5),
    "factor_power": (0.0, 0.12, -1, 0.5),
    "blend_decay": (0.4, 0.25, -0.5, 1),
    "source_power": (0.1, 0.12, -0.6, 0.6),
    "sharpening": (0.1, 0.15, 0, 1),
    "user_damping": (0.3, 0.2, 0, 1),
}
# The order of the search. A second round takes those that are cheap to try, or all but the ridge if
# the first went far. `user_damping` comes last, since each of its trials needs new Gram matrices.
_CHEAP = ("blend", "n_components", "target_power", "factor_power", "blend_decay", "prior")
_ORDER: tuple[str, ...] = (*_CHEAP, "source_power", "sharpening", "alpha")


def _widest_rank(shape: tuple[int, int]) -> int:
    return max(min(_MOST_RANK, min(shape) // 4, _MOST_BASIS_ENTRIES // max(shape)), 1)


def _scales(task: Task) -> dict[str, Scale]:
    """Where to look. An exponent is searched as its exponential, which is positive."""
    alpha, widest = task.typical_alpha, _widest_rank(task.clicks.shape)
    return {name: Scale(*np.exp(values)) for name, values in _EXPONENTS.items()} | {
        "alpha": Scale(alpha, 2.5, alpha / 100, alpha * 1000),
        "n_components": Scale(max(widest / 2, 1), 2, 1, widest),
        "blend": Scale(0.7, 1.6, 0.01, 50),
        "prior": Scale(0.05, 5, 1e-4, 1e4),
    }


def _size(scores: np.ndarray) -> float:
    """A typical length of the rows, which a few long ones do not decide."""
    return float(np.sqrt(np.einsum("ij,ij->i", scores, scores)).sum() / max(len(scores), 1)) or 1.0


class Trials:
    """The parts of the model for some of the questions and `targets`, at any constants."""

    def __init__(
        self, validation: Validation, rank: int, n_neighbors: int, rng: np.random.Generator
    ) -> None:
        self.task, rows, seen, held = validation
        clicks, n_items = self.task.clicks, held.shape[1]
        self.n_neighbors = min(
            int(np.ceil(_NEIGHBOR_SHARE * n_neighbors)), _MOST_NEIGHBORS, rows.shape[1]
        )
        start = random_spectrum(n_items, rank, rng)
        self.spectrum = refined(clicks, self.task.usage.counts, start, rounds=2)
        wanted = max(_LEAST_TARGETS, int(_LEAST_SHARE * n_items))
        count = min(wanted, most_targets(self.n_neighbors, clicks.nnz))
        self.targets = np.sort(rng.permutation(n_items)[:count])
        held = as_csr(held[:, self.targets])
        sizes = np.diff(held.indptr)
        asked = rng.permutation(np.flatnonzero(sizes))
        asked = np.sort(asked[: np.searchsorted(sizes[asked].cumsum(), _MOST_HELD) + 1])
        self.held, self.rows = select_rows(held, asked), select_rows(rows, asked)
        self.seen = as_csr(select_rows(seen, asked)[:, self.targets])
        self.totals = reduce_rows(np.add, self.rows)
        self.solvers: dict[float, Callable[[np.ndarray], sp.csr_array]] = {}
        self.solved: dict[tuple[float, float], sp.csr_array] = {}

    def weights(self, user_damping: float, alpha: float, sharpening: float) -> sp.csr_array:
        """Sources × targets, before any scaling."""
        if (user_damping, alpha) not in self.solved:
            if user_damping not in self.solvers:
                self.solvers.clear()  # the Gram matrices are large
                problem = self.task.regressions(user_damping, self.n_neighbors)
                self.solvers[user_damping] = problem.solver(self.targets)
            weights = self.solvers[user_damping](self.task.ridges(alpha))
            self.solved[user_damping, alpha] = transpose(weights)
        return sharpened(self.solved[user_damping, alpha], sharpening)

    def factors(self, rank: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The users' queries, and the targets' rows of the basis and their scales."""
        basis = self.spectrum.basis[:, :rank]
        sources, targets = factor_scales(self.task, basis, 0)
        rows = scaled(self.rows, columns=sources)
        queries = multiply(folded(rows, len(basis)), basis)
        return queries, basis[self.targets], targets[self.targets]

    def model(self, at: Constants) -> ItemModel:
        """A model that is right for the `targets` alone."""
        weights = transpose(self._scaled_weights(at))
        weights = only_into(self.targets, weights, len(self.spectrum.basis))
        spectrum, flags = self.spectrum.leading(at.n_components), np.empty(0, bool)
        return Blend(at, self.n_neighbors, weights, spectrum, flags).model(self.task)

    def _scaled_weights(self, at: Constants) -> sp.csr_array:
        weights = self.weights(at.user_damping, at.alpha, at.sharpening)
        targets = self.task.usage.power(at.target_power)[self.targets]
        return scaled(weights, self.task.input_power(at.source_power), targets)

    def lists(self, at: Constants, length: int) -> list[TopLists]:
        """Each user's best targets: by the model, by a coarse low-rank part, and by popularity."""
        usage, targets = self.task.usage, self.targets
        request, weights = Request(length, self.seen), self._scaled_weights(at)
        queries, basis, scales = self.factors(at.n_components)
        queries *= history_scales(self.totals, at.blend_decay)[:, None]
        prior = priors(usage.counts, at.prior)[targets]
        items = catalogue(basis, at.blend * scales * usage.power(at.factor_power)[targets], prior)
        few = request._replace(length=length // 4)
        broad = (basis * scales[:, None])[:, :_BROAD_RANK]
        return [
            top_blended(self.rows, weights, queries, items, request),
            top_products(queries[:, :_BROAD_RANK], broad, few),
            top_products(np.ones((len(queries), 1), np.float32), prior[:, None], few),
        ]


class _Parts:
    """The parts' scores on shortlists made near `at`."""

    def __init__(self, trials: Trials, at: Constants) -> None:
        share = len(trials.targets) / trials.task.clicks.shape[1]
        lists = trials.lists(at, Shortlists.length(share))
        self.judge = judge = Shortlists(lists, trials.held, share)
        usage, rows = trials.task.usage, select_rows(trials.rows, judge.users)
        items, totals = trials.targets[judge.items], trials.totals[judge.users, None]
        logs = np.log(usage.popularity)[items]
        self.popular = priors(usage.counts, 1)[items]

        @lru_cache(4)
        def regressed(source_power: float, *options: float) -> np.ndarray:
            inputs = scaled(rows, columns=trials.task.input_power(source_power))
            weights = trials.weights(*options)
            return sampled_sparse_products(judge.pattern, inputs, weights).reshape(items.shape)

        @lru_cache(8)
        def projected(rank: int) -> np.ndarray:
            queries, basis, scales = trials.factors(rank)
            products = sampled_products(judge.pattern, queries[judge.users], basis)
            return products.reshape(items.shape) * scales[judge.items]

        @lru_cache(1)
        def sparse(target_power: float, *options: float) -> tuple[np.ndarray, float]:
            scores = regressed(*options) * np.exp(np.float32(target_power) * logs)
            return scores, _size(scores)

        @lru_cache(1)
        def dense(rank: int, factor_power: float, decay: float) -> tuple[np.ndarray, float]:
            scores = projected(rank) * np.exp(np.float32(factor_power) * logs)
            scores *= history_scales(totals, decay)
            return scores, _size(scores)

        self._sparse, self._dense = sparse, dense

    def of(self, at: Constants) -> tuple[tuple[np.ndarray, float], tuple[np.ndarray, float]]:
        """The sparse and the low-rank scores, each with its size."""
        return (
            self._sparse(
                at.target_power, at.source_power, at.user_damping, at.alpha, at.sharpening
            ),
            self._dense(at.n_components, at.factor_power, at.blend_decay),
        )

    def units(self, at: Constants) -> dict[str, float]:
        """The blend and the prior that make their parts as large as the sparse one."""
        (_, sparse), (_, dense) = self.of(at)
        return {"blend": sparse / dense, "prior": sparse / _size(self.popular)}

    def loss(self, at: Constants) -> float:
        (sparse, _), (dense, _) = self.of(at)
        return self.judge.loss(sparse + at.blend * dense + at.prior * self.popular)


def _constants(point: Mapping[str, float], given: Mapping[str, float]) -> Constants:
    values = {
        name: round(float(np.log(value)), 3) if name in _EXPONENTS else float(value)
        for name, value in point.items()
    } | dict(given)
    return Constants._make(values[name] for name in Constants._fields)._replace(
        n_components=round(values["n_components"])
    )


def _on_grid(value: float, scale: Scale) -> float:
    """Two items that swap places by rounding would else move this value, and so all later ones."""
    places = round(_PLACES_PER_STEP * np.log(value / scale.typical) / np.log(scale.ratio))
    return float(np.clip(scale.typical * scale.ratio ** (places / _PLACES_PER_STEP), *scale[2:]))


def _search(
    trials: Trials, given: Mapping[str, float], scales: dict[str, Scale], verbose: bool
) -> Constants:
    point = {name: scales[name].typical for name in _ORDER if name not in given}
    knows_damping = "user_damping" in given
    given = {"user_damping": _EXPONENTS["user_damping"][0], **given}
    parts = _Parts(trials, _constants(point, given))

    def steps(point: Mapping[str, float]) -> np.ndarray:
        return np.array(
            [np.log(point[n] / scales[n].typical) / np.log(scales[n].ratio) for n in point]
        )

    def doubt(point: Mapping[str, float]) -> float:
        # Further steps cost ever less, so that clear evidence can lead anywhere.
        return 4 * _STEP_COST * np.log1p(steps(point) ** 2 / 4).sum()

    def constants(point: Mapping[str, float]) -> Constants:
        # Searched relative to the sparse part, the weights stay right when another constant moves.
        units = parts.units(_constants(point, given))
        return _constants({name: point[name] * units.get(name, 1) for name in point}, given)

    def loss(**point: float) -> float:
        return parts.loss(constants(point)) + doubt(point)

    for names in (_ORDER, _CHEAP):
        if np.abs(steps(point)).max(initial=0) > _FAR:
            parts, names = _Parts(trials, constants(point)), _ORDER[:-1]
        around = {name: scales[name]._replace(typical=point[name]) for name in point}
        free = [name for name in names if name in point]
        for name in progress(free, "Choosing parameters", verbose):
            point = choose(loss, point | {name: "auto"}, around)
            point[name] = _on_grid(point[name], scales[name])
    best = constants(point)

    def damped(value: float) -> Constants:
        return best._replace(user_damping=round(float(np.log(value)), 3))

    def damped_loss(value: float) -> float:
        return parts.loss(damped(value)) + doubt({"user_damping": value})

    scale = scales["user_damping"]
    return best if knows_damping else damped(_on_grid(line_search(damped_loss, scale), scale))


class Choice(NamedTuple):
    """The constants, a start for the basis, and the trials behind them if there were any."""

    constants: Constants
    start: Spectrum
    trials: Trials | None


def choose_constants(
    task: Task,
    parameters: Mapping[str, float | str],
    n_neighbors: int,
    rng: np.random.Generator,
    verbose: bool = False,
    needs_trials: bool = False,
) -> Choice:
    """The constants among `parameters`, with the best value in place of each "auto"."""
    values = ((name, parameters[name]) for name in Constants._fields)
    given = {name: value for name, value in values if not isinstance(value, str)}
    if "n_components" in given:
        given["n_components"] = int(min(given["n_components"], *task.clicks.shape))
    scales = _scales(task)
    if (len(given) == len(scales) and not needs_trials) or task.clicks.nnz < _FEWEST_CLICKS:
        best = _constants({name: scale.typical for name, scale in scales.items()}, given)
        return Choice(best, random_spectrum(task.clicks.shape[1], best.n_components, rng), None)
    rank = int(given.get("n_components", scales["n_components"].highest))
    trials = Trials(task.validation(rng), rank, n_neighbors, rng)
    best = _search(trials, given, scales | {"alpha": _scales(trials.task)["alpha"]}, verbose)
    # The ridge that suits the search's fewer clicks is smaller than the one for them all.
    best = best._replace(alpha=best.alpha * task.typical_alpha / trials.task.typical_alpha)
    # Rounding hides differences in the last bits, as between instruction sets.
    rounded = {name: float(f"{value:.3g}") for name, value in best._asdict().items()}
    best = _constants({}, rounded | given)
    return Choice(best, trials.spectrum.leading(best.n_components), trials)
