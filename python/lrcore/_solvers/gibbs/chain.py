"""BayesianMF's Markov chain, on ratings of mean 0 and variance 1.

A user or item is a row x of `rank` factors and then a bias. With N(u) the items that u rated:

    r_ui ~ N(p_u · q_i + b_u + b_i, 1 / (τ w_u w_i))
    x_u  ~ N(centre + Σ_{j ∈ N(u)} y_j / √|N(u)|, diag(λ)⁻¹),    y_j ~ N(0, diag(λ_y)⁻¹)

and the same for items. Every precision has a Gamma prior. A sweep costs O(entries · rank²).
"""

import numpy as np
import scipy.sparse as sp

from ..._ops.ratings.gibbs import draw_effects, draw_rows
from ..biases import fit_biases, row_counts

# Draws overshoot their conditional mean by this share, which mixes faster.
_RELAXATION = 0.6
# Over-relaxing a state that is far from equilibrium only throws it as far the other way.
_PLAIN_SWEEPS = 3
# A row's noise precision is w ~ χ²(ν) / ν. The first guess at ν, and its floor: below it, the
# few raters who never vary sway the means.
_FREEDOM, _LEAST_FREEDOM = 20.0, 10.0
# First guesses at variances, each worth one observation: of p · q, over what biases leave
# unexplained, and of an effect on a bias, over that of a bias.
_PRODUCT_SHARE, _BIAS_EFFECT_SHARE = 0.06, 0.2
# The first guess at the noise: a little below what biases leave, and above 0 where they fit all.
_NOISE_GAIN, _LEAST_NOISE = 1.2, 1e-4


def history_scales(counts: np.ndarray) -> np.ndarray:
    return (np.maximum(counts, 1) ** -0.5).astype(np.float32)


class ChainSide:
    """The users or the items. `effects` has a row y for each of the *other* side."""

    def __init__(
        self, ratings: sp.csr_array, biases: np.ndarray, guess: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.ratings, self.rng = ratings, rng
        self.counts = row_counts(ratings)
        self.scales = history_scales(self.counts)
        n_rows, n_columns = ratings.shape
        self.guess = guess.astype(np.float32)
        self.effect_guess = np.append(self.guess[:-1], self.guess[-1] * _BIAS_EFFECT_SHARE)
        self.precisions, self.effect_precisions = 1 / self.guess, 1 / self.effect_guess
        self.rows = self._noise(n_rows) * np.sqrt(self.guess)
        self.rows[:, -1] = biases
        self.means, self.priors = np.zeros_like(self.rows), np.zeros_like(self.rows)
        self.effects = np.zeros((n_columns, len(guess)), np.float32)
        self.centre = np.zeros(len(guess), np.float32)
        self.freedom = _FREEDOM
        self.weights, self.errors = np.ones((2, n_rows), np.float32)

    def _noise(self, n_rows: int) -> np.ndarray:
        return self.rng.standard_normal((n_rows, len(self.guess)), np.float32)

    def _draw_precisions(self, samples: np.ndarray, guess: np.ndarray) -> np.ndarray:
        squares = guess + np.einsum("ij,ij->j", samples, samples, dtype=np.float64)
        return (self.rng.chisquare(len(samples) + 1, len(squares)) / squares).astype(np.float32)

    def draw_rows(self, other: "ChainSide", precision: float, relaxation: float) -> None:
        given = ((self.weights * precision, other.weights), (self.priors, self.precisions))
        move = (self._noise(len(self.rows)), relaxation)
        self.means, self.errors = draw_rows(self.rows, self.ratings, other.rows, *given, *move)

    def draw_weights(self, precision: float) -> None:
        """w, and then ν, whose conditional is a Gamma under Stirling's formula."""
        # Wilson and Hilferty's χ². A rejection sampler would let a rounding difference in ν shift
        # the whole random stream.
        freedoms = self.freedom + self.counts
        variances = 2 / (9 * freedoms)
        roots = 1 - variances + np.sqrt(variances) * self.rng.standard_normal(len(freedoms))
        draws = freedoms * np.maximum(roots, 0.2) ** 3
        weights = draws / (self.freedom + precision * self.errors)
        spread = (weights - np.log(weights) - 1).sum() + 2 / _FREEDOM
        self.freedom = max(float(self.rng.chisquare(len(weights) + 2) / spread), _LEAST_FREEDOM)
        self.weights = weights.astype(np.float32)

    def draw_prior(self, other: "ChainSide", relaxation: float) -> None:
        """The effects, the centre (whose own prior is N(0, I)), and both sets of precisions."""
        residuals = self.rows - self.priors
        precisions = (self.precisions, self.effect_precisions)
        move = (self._noise(len(self.effects)), relaxation)
        draw_effects(self.effects, residuals, other.ratings, self.scales, precisions, *move)
        variance = 1 / (1 + len(residuals) * self.precisions)
        step = variance * (self.precisions * residuals.sum(axis=0) - self.centre)
        step += np.sqrt(variance) * self._noise(1)[0]
        self.centre += step
        residuals -= step
        np.subtract(self.rows, residuals, out=self.priors)
        self.precisions = self._draw_precisions(residuals, self.guess)
        self.effect_precisions = self._draw_precisions(self.effects, self.effect_guess)

    def prior_variances(self) -> np.ndarray:
        """How far a new row may lie from its prior mean, the doubt about the effects included."""
        evidence = (
            len(self.rows) / len(self.effects) / (1 / self.precisions + 1 / self.effect_precisions)
        )
        return 1 / self.precisions + 1 / (self.effect_precisions + evidence)


class Chain:
    """`sides` are the users and the items, and `precision` is τ."""

    def __init__(
        self, by_user: sp.csr_array, by_item: sp.csr_array, rank: int, rng: np.random.Generator
    ) -> None:
        # Variances move slowly where ratings are few, so they start from what biases alone show.
        start = fit_biases(by_user, by_item)
        noise = max(start.noise, _LEAST_NOISE)
        factors = np.full(rank, (_PRODUCT_SHARE * noise / rank) ** 0.5)
        self.sides = (
            ChainSide(by_user, start.users, np.append(factors, noise / start.ridges[0]), rng),
            ChainSide(by_item, start.items, np.append(factors, noise / start.ridges[1]), rng),
        )
        self.rng, self.precision = rng, _NOISE_GAIN / noise
        self.losses: list[float] = []

    def sweep(self) -> None:
        """Draws everything once. The items come last: their `means` are given the users' `rows`."""
        relaxation = _RELAXATION if len(self.losses) >= _PLAIN_SWEEPS else 0
        for side, other in (self.sides, self.sides[::-1]):
            side.draw_rows(other, self.precision, relaxation)
            squares = float((side.weights * side.errors).sum(dtype=np.float64))
            self.precision = float(self.rng.chisquare(1 + side.ratings.nnz)) / (1 + squares)
            side.draw_weights(self.precision)
            side.draw_prior(other, relaxation)
        self.losses.append((squares / side.ratings.nnz) ** 0.5)
