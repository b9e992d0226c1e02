"""The choice of LinearRanker's constants on held-out clicks.

A trial must cost milliseconds. So only a sample of the items are targets, whose neighbours and Gram
matrices serve every ridge; one basis serves every rank; and only each user's plausible items are
scored, part by part, so that a trial computes again just the part that it changes.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import as_csr, reduce_rows, select_rows, transpose
from ..._ops.products import multiply, sampled_products
from ..._ops.ratings.item_weights import catalogue, sampled_sparse_products, top_blended
from ..._ops.ratings.top_lists import Request, TopLists, top_products
from ..._runtime.progress import progress
from ..._runtime.random import seed_from
from ..tuning.search import Scale, choose
from ..tuning.shortlists import Shortlists
from ..tuning.validation import Fold
from .blend import Constants, Usage, regressions, sharpened
from .local_ridge import scaled
from .scoring import history_scales, priors
from .spectral import Spectrum, random_spectrum, refined

# The search runs on about this many clicks at most, this many of them held out for its targets.
_MOST_CLICKS, _MOST_HELD = 20_000_000, 40_000
# It holds this share out, and is not tried on fewer clicks than this.
_HELD_SHARE, _FEWEST_CLICKS = 0.2, 200
# What one step from a typical value costs: about the loss's variance over a good step's gain.
_STEP_COST = 1.5
# Shortlists are made again if a constant has moved this many steps from where they were made.
_FAR = 2
# It has this share of the neighbours, and this many targets or this share, whichever is more.
_NEIGHBOR_SHARE, _LEAST_TARGETS, _LEAST_SHARE = 2 / 3, 10_000, 1 / 8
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
# The order of the search. The last two need new solves, and are chosen only once.
_ORDER = (
    *("blend", "n_components", "target_power", "factor_power", "blend_decay", "prior"),
    *("source_power", "sharpening", "alpha", "user_damping"),
)
_COSTLY = ("alpha", "user_damping")


def _widest_rank(shape: tuple[int, int]) -> int:
    return max(min(_MOST_RANK, min(shape) // 4, _MOST_BASIS_ENTRIES // max(shape)), 1)


def _typical_alpha(clicks: sp.csr_array) -> float:
    return 10 * Usage.of(clicks).mean ** 0.5


def _scales(clicks: sp.csr_array) -> dict[str, Scale]:
    """Where to look. An exponent is searched as its exponential, which is positive."""
    alpha, widest = _typical_alpha(clicks), _widest_rank(clicks.shape)
    return {name: Scale(*np.exp(values)) for name, values in _EXPONENTS.items()} | {
        "alpha": Scale(alpha, 2.5, alpha / 100, alpha * 1000),
        "n_components": Scale(max(widest / 2, 1), 2, 1, widest),
        "blend": Scale(0.7, 1.6, 0.01, 50),
        "prior": Scale(0.05, 5, 1e-4, 1e4),
    }


def _size(scores: np.ndarray) -> float:
    """A typical length of the rows, which a few long ones do not decide."""
    return float(np.sqrt(np.einsum("ij,ij->i", scores, scores)).mean()) or 1.0


class _Trials:
    """The parts of the model for some `users` and `targets`, on any shortlists of those."""

    def __init__(
        self,
        training: sp.csr_array,
        held: sp.csr_array,
        rank: int,
        n_neighbors: int,
        rng: np.random.Generator,
    ) -> None:
        self.training, self.usage = training, Usage.of(training)
        self.n_neighbors, n_items = int(np.ceil(_NEIGHBOR_SHARE * n_neighbors)), training.shape[1]
        start = random_spectrum(n_items, rank, rng)
        self.spectrum = refined(training, self.usage.counts, start, rounds=2)
        wanted = max(_LEAST_TARGETS, int(_LEAST_SHARE * n_items))
        room = regressions(training, self.usage, 0, self.n_neighbors).most_targets
        self.targets = np.sort(rng.permutation(n_items)[: min(wanted, room)])
        held = as_csr(held[:, self.targets])
        users = rng.permutation(np.flatnonzero(np.diff(held.indptr)))
        users = np.sort(
            users[: np.searchsorted(np.diff(held.indptr)[users].cumsum(), _MOST_HELD) + 1]
        )
        self.held, self.rows = select_rows(held, users), select_rows(training, users)
        self.totals = reduce_rows(np.add, self.rows)
        self.solvers: dict[float, Callable[[np.ndarray], sp.csr_array]] = {}
        self.solved: dict[tuple[float, float], sp.csr_array] = {}

    def weights(self, user_damping: float, alpha: float, sharpening: float) -> sp.csr_array:
        """Sources × targets, before any scaling."""
        if (user_damping, alpha) not in self.solved:
            if user_damping not in self.solvers:
                self.solvers.clear()  # the Gram matrices are large
                problem = regressions(self.training, self.usage, user_damping, self.n_neighbors)
                self.solvers[user_damping] = problem.solver(self.targets)
            weights = self.solvers[user_damping](self.usage.ridges(alpha))
            self.solved[user_damping, alpha] = transpose(weights)
        return sharpened(self.solved[user_damping, alpha], sharpening)

    def factors(self, rank: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The users' queries, and the targets' rows of the basis and their scales."""
        basis = self.spectrum.basis[:, :rank]
        sources, targets = self.usage.factor_scales(basis, 0)
        queries = multiply(scaled(self.rows, columns=sources), basis)
        return queries, basis[self.targets], targets[self.targets]

    def lists(self, at: Constants, length: int) -> list[TopLists]:
        """Each user's best targets: by the model, by a coarse low-rank part, and by popularity."""
        usage, targets = self.usage, self.targets
        request = Request(length, as_csr(self.rows[:, targets]))
        powers = usage.power(at.source_power), usage.power(at.target_power)[targets]
        weights = scaled(self.weights(at.user_damping, at.alpha, at.sharpening), *powers)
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

    def __init__(self, trials: _Trials, at: Constants) -> None:
        share = len(trials.targets) / trials.training.shape[1]
        lists = trials.lists(at, Shortlists.length(share))
        self.judge = judge = Shortlists(lists, trials.held, share)
        usage, rows = trials.usage, select_rows(trials.rows, judge.users)
        items, totals = trials.targets[judge.items], trials.totals[judge.users, None]
        logs = np.log(usage.popularity)[items]
        self.popular = priors(usage.counts, 1)[items]

        @lru_cache(4)
        def regressed(source_power: float, *options: float) -> np.ndarray:
            inputs = scaled(rows, columns=usage.power(source_power))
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


def _search(
    trials: _Trials, given: Mapping[str, float], scales: dict[str, Scale], verbose: bool
) -> Constants:
    point = {name: scales[name].typical for name in _ORDER if name not in given}
    typical, parts = dict(point), _Parts(trials, _constants(point, given))

    def steps(point: Mapping[str, float]) -> np.ndarray:
        return np.array([np.log(point[n] / typical[n]) / np.log(scales[n].ratio) for n in point])

    def constants(point: Mapping[str, float]) -> Constants:
        # Searched relative to the sparse part, the weights stay right when another constant moves.
        units = parts.units(_constants(point, given))
        return _constants({name: point[name] * units.get(name, 1) for name in point}, given)

    def loss(**point: float) -> float:
        # Further steps cost ever less, so that clear evidence can lead anywhere.
        doubt = 4 * _STEP_COST * np.log1p(steps(point) ** 2 / 4).sum()
        return parts.loss(constants(point)) + doubt

    for again in (False, True):
        if again and np.abs(steps(point)).max() > _FAR:
            parts = _Parts(trials, constants(point))
        around = {name: scales[name]._replace(typical=point[name]) for name in point}
        free = [name for name in point if not (again and name in _COSTLY)]
        for name in progress(free, "Choosing parameters", verbose):
            point = choose(loss, point | {name: "auto"}, around)
    return constants(point)


def choose_constants(
    clicks: sp.csr_array,
    given: Mapping[str, float],
    n_neighbors: int,
    rng: np.random.Generator,
    verbose: bool = False,
) -> tuple[Constants, Spectrum | None]:
    """The `given` constants and the best others; and a start for the basis, if one was made."""
    sample, split = clicks, None
    if given.keys() != set(Constants._fields) and clicks.nnz >= _FEWEST_CLICKS:
        if clicks.nnz > _MOST_CLICKS:
            kept = rng.random(clicks.shape[0]) < _MOST_CLICKS / clicks.nnz
            sample = select_rows(clicks, np.flatnonzero(kept))
        split = Fold(seed_from(rng), 0, _HELD_SHARE).split(sample)
    scales = _scales(clicks)
    if split is None:
        return _constants({name: scale.typical for name, scale in scales.items()}, given), None
    rank = int(given.get("n_components", scales["n_components"].highest))
    trials = _Trials(*split, rank, n_neighbors, rng)
    # The ridge that suits the search's fewer clicks is smaller than the one for them all.
    growth = scales["alpha"].typical / _typical_alpha(split[0])
    scales["alpha"] = _scales(split[0])["alpha"]
    best = _search(trials, given, scales, verbose)
    best = best._replace(alpha=best.alpha * growth)
    # Rounding hides differences in the last bits, as between instruction sets.
    rounded = Constants._make(type(value)(float(f"{value:.3g}")) for value in best)
    best = _constants({}, rounded._asdict() | dict(given))
    return best, trials.spectrum.leading(best.n_components)
