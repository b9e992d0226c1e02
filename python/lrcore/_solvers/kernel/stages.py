"""The choice of a kernel's settings: from few parameters to many, each stage kept only if it helps.

The constants were chosen on validation rows of some twenty real and generated tables.
"""

from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import Matrix
from ..._ops.devices import to_device
from ..._ops.products import squared_norms
from ..._runtime.progress import progress
from ..tuning.search import is_clear
from .embedding import Embedding
from .metric import RANK, Descent, Settings, descend
from .ridge import MOST_DIRECT, Examples, LandmarkRidge, exact_ridge, predictions

Metric = Literal["auto", "euclidean", "diagonal", "full"]

# Held-out rows: 4,000 place the 90% point of their errors within half a percent.
MOST_HELD, _ENOUGH_HELD = 4000, 750
# The rows of the quick fits that judge a stage.
_JUDGED_EXACTLY, _JUDGED_ON_LANDMARKS = 2048, 12_000
# Wide sparse rows, such as texts, are all far apart: few landmarks would do them no justice.
_SPARSE_JUDGES, _JUDGE_TOL = 4000, 0.05
# Up to this many columns, with four for each target, a float32 pass is so cheap that conjugate
# gradients judge in half the time of a direct solve. The tolerance moves the error by about 1%.
_NARROW, _NARROW_JUDGES, _NARROW_TOL = 48, 800, 0.004
# A stage is kept if its gain on the held-out rows exceeds this many standard errors.
_EVIDENCE = 0.5
# Fewer rows than these cannot tell one bandwidth from another, and one metric from another.
_FEWEST_FOR_BANDWIDTH, _FEWEST_FOR_METRIC = 12, 40
# Up to here a table has little to teach, and gets short descents on small blocks. So do wide
# sparse rows, whose steps are costly.
_SMALL = 1000
_BLOCK_SIZE = 256
_FIRST_RIDGE, _FIRST_SMOOTHNESS = 0.02, 1.5
# By the size of the float. A smaller ridge is lost in its rounding, and a narrower bandwidth does
# nearly the same for the fit.
LEAST_RIDGE = {4: 1e-3, 8: 1e-6}
# What landmarks cannot represent acts as noise, which blocks that are fitted exactly do not see.
_LANDMARK_NOISE = 3e-3
# While this share of the variance is unexplained, larger blocks may find what small ones missed.
_UNEXPLAINED = 0.8
# Between this share and that, the gradients are mostly noise, and long steps are a random walk.
_NOISY, _NOISY_PACE = 0.45, 1 / 3
_MANY_SCALES = 48  # of more, a block says little about each, which has the same effect
# A stage that leaves less than this share of the error is run again, faster or in finer parts.
_WORTH_REFINING = 0.95
_MOST_DIRECTION_ENTRIES = 1 << 23
# The lengths of the first steps. In later stages the scales only follow what those change.
_KERNEL_RATES = {"stretch": 0.1, "ridge": 0.2, "smoothness": 0.1}
_RATE, _FOLLOWING_RATE, _DIRECTION_RATE = 0.15, 0.03, 0.2


class Given(NamedTuple):
    """What the caller has fixed; None leaves the choice open."""

    n_landmarks: int | None = None
    smoothness: float | None = None
    bandwidth: float | None = None
    ridge: float | None = None
    metric: Metric = "auto"
    device: str = "cpu"

    @property
    def is_complete(self) -> bool:
        """Whether nothing about the kernel is left to learn."""
        return self.metric == "euclidean" and all((self.smoothness, self.bandwidth, self.ridge))


class Stages:
    """`sample` holds coordinates in random order, and its first rows are held out.

    An `exact` model has every row as a landmark. `errors` are the squared ones of `best` in a quick
    fit: of the held-out rows, and if exact then the leave-one-out ones of other rows.
    """

    def __init__(
        self,
        embedding: Embedding,
        sample: Examples,
        given: Given,
        exact: bool,
        rng: np.random.Generator,
    ) -> None:
        self.sample, self.given, self.exact, self.rng = sample, given, exact, rng
        self.n_rows = n_rows = sample.rows.shape[0]
        self.n_held = min(max(n_rows // 8, _ENOUGH_HELD), n_rows // 4, MOST_HELD)
        self.held = sample.part(np.s_[: self.n_held])
        self.training = sample.part(np.s_[self.n_held :])
        is_brief = n_rows <= _SMALL or sp.issparse(sample.rows)
        self.block_size = _BLOCK_SIZE // 2 if is_brief else _BLOCK_SIZE
        self.effort = 1 if is_brief else 2 if exact else 3
        first = Settings(
            embedding, given.ridge or _FIRST_RIDGE, given.smoothness or _FIRST_SMOOTHNESS
        )
        self.best, self.errors = first.stretched(1 / first.radius(sample.rows)), np.ones(n_rows)
        # By how much leave-one-out residuals understate new ones, as the metric saw their rows.
        self.optimism = 1.0

    @property
    def held_error(self) -> float:
        return float(self.errors[: self.n_held].mean())

    def choose(self, verbose: bool) -> Settings:
        """Run every stage that the caller has left open, and return the best settings."""
        if self.n_rows < _FEWEST_FOR_BANDWIDTH or (self.exact and self.given.is_complete):
            return self._with_given_bandwidth(self.best)
        far = {name: 2 * rate for name, rate in _KERNEL_RATES.items()}
        self.best = self._descend(self.best, Descent(far, 12, 192, local=False), self.training)
        plain = self.errors = self._judge(self.best)
        stages = {
            "auto": [self._scales, self._directions, self._warps]
            * (self.n_rows >= _FEWEST_FOR_METRIC),
            "euclidean": [],
            "diagonal": [self._scales],
            "full": [self._scales, self._directions],
        }
        for stage in progress(stages[self.given.metric], "Learning the metric", verbose):
            stage()
        held, others = np.s_[: self.n_held], np.s_[self.n_held :]
        if self.exact and plain[held].any() and self.errors[others].any():
            left = [self.errors[rows].sum() / plain[rows].sum() for rows in (held, others)]
            # A ratio of squares from few rows: half of it is trusted.
            self.optimism = float(np.clip(left[0] / left[1], 1, 4) ** 0.25)
        if self.exact or self.given.bandwidth or self.errors is plain:
            last = Descent(
                {"stretch": 0} if self.given.bandwidth else {}, 10 * self.effort, _BLOCK_SIZE
            )
            start = self._with_given_bandwidth(self.best)
            self.best = self._descend(start, last, self.sample if self.exact else self.training)
        return self.best if self.exact else self._for_landmarks(self.best)

    def placed(self, settings: Settings, examples: Examples) -> Examples:
        """Their points, on the device. Only the descents, of many small steps, stay on the host."""
        return to_device(settings.embedded(examples), self.given.device)

    def held_errors(
        self, settings: Settings, landmarks: Matrix, coefficients: np.ndarray
    ) -> np.ndarray:
        """The held-out rows' weighted squared errors."""
        points, (_, targets, weights, _) = self.placed(settings, self.held).rows, self.held
        predicted = predictions(settings.kernel, landmarks, coefficients, points)
        return weights * squared_norms(predicted - targets)

    @property
    def _pace(self) -> float:
        return _NOISY_PACE if _NOISY < self.held_error < _UNEXPLAINED else 1

    def _scales(self) -> None:
        if len(self.best.embedding.scales) == 1:
            return
        pace, before = self._pace, self.held_error
        if len(self.best.embedding.scales) > _MANY_SCALES and before < _UNEXPLAINED:
            pace = _NOISY_PACE
        descent = Descent({"scales": _RATE}, 30 + 10 * self.effort, self.block_size)
        self._attempt(self.best, descent._replace(rates={"scales": pace * _RATE}))
        if pace < 1 and self.held_error < _WORTH_REFINING * before:
            self._attempt(self.best, descent)
        if self.held_error > _UNEXPLAINED and self.n_rows > 8 * _BLOCK_SIZE:
            self._attempt(self.best, descent._replace(block_size=3 * _BLOCK_SIZE))

    def _directions(self) -> None:
        width = len(self.best.embedding.scales)
        if 1 < width <= _MOST_DIRECTION_ENTRIES / RANK:
            rates = {
                "directions": self._pace * _DIRECTION_RATE / np.sqrt(max(width, 8)),
                "scales": _FOLLOWING_RATE,
            }
            start = self.best.with_directions(self.training.rows, self.rng)
            self._attempt(start, Descent(rates, 50 * self.effort, self.block_size))

    def _warps(self) -> None:
        if len(self.best.embedding.warped):
            descent = Descent(
                {"rises": self._pace * _RATE, "scales": _FOLLOWING_RATE},
                30 * self.effort,
                self.block_size,
            )
            before = self.held_error
            self._attempt(self.best, descent)
            if self.held_error < _WORTH_REFINING * before:
                self._attempt(self.best.with_finer_warps(), descent)

    def _attempt(self, start: Settings, descent: Descent) -> None:
        errors = self._judge(trial := self._descend(start, descent, self.training))
        gains = (self.errors - errors)[: self.n_held]
        if self.given.metric != "auto" or is_clear(gains, _EVIDENCE):
            self.best, self.errors = trial, errors

    def _descend(self, start: Settings, descent: Descent, examples: Examples) -> Settings:
        """The kernel's own parameters move in every descent, unless they are given."""
        fixed = {"ridge": self.given.ridge, "smoothness": self.given.smoothness}
        rates = {
            name: rate
            for name, rate in {**_KERNEL_RATES, **descent.rates}.items()
            if not fixed.get(name)
        }
        least = LEAST_RIDGE[examples.rows.dtype.itemsize]
        return descend(start, examples, descent._replace(rates=rates), least, self.rng)

    def _judge(self, settings: Settings) -> np.ndarray:
        if self.exact:
            judged = self.sample.part(np.s_[:_JUDGED_EXACTLY])
            _, residuals = exact_ridge(
                settings.kernel, self.placed(settings, judged), settings.ridge
            )
            return judged.weights * squared_norms(residuals)
        judged = self.placed(settings, self.training.part(np.s_[:_JUDGED_ON_LANDMARKS]))
        count, tol = MOST_DIRECT, _JUDGE_TOL
        if sp.issparse(self.sample.rows):
            count = _SPARSE_JUDGES
        elif (
            judged.rows.itemsize == 4
            and judged.rows.shape[1] + 4 * judged.targets.shape[1] <= _NARROW
        ):
            count, tol = _NARROW_JUDGES, _NARROW_TOL
        ridge = self._for_landmarks(settings).ridge
        solver = LandmarkRidge(settings.kernel, judged.rows[:count], ridge)
        return self.held_errors(settings, solver.points, solver.solve(judged, tol))

    def _for_landmarks(self, settings: Settings) -> Settings:
        return settings._replace(ridge=self.given.ridge or settings.ridge + _LANDMARK_NOISE)

    def _with_given_bandwidth(self, settings: Settings) -> Settings:
        if self.given.bandwidth is None:
            return settings
        return settings.stretched(1 / (self.given.bandwidth * settings.radius(self.sample.rows)))
