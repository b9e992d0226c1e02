"""Features for the rankers: further terms of a score that is sparse products plus dense ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from ...._ops.csr import (
    as_csr,
    entry_rows,
    from_pairs,
    reduce_rows,
    select_rows,
    spans,
    transpose,
    with_values,
    wrap,
)
from ...._ops.products import cross, multiply, pair_products, unit_rows
from ...._ops.ratings.item_weights import Catalogue, catalogue, sampled_sparse_products, top_blended
from ...._ops.ratings.side import ITEM, USER, Side
from ...._ops.ratings.top_lists import Request, TopLists
from ...._solvers.factors import with_ones
from ...._solvers.features.clicks import ItemMap, map_items, map_users, share_vectors
from ...._solvers.features.gain import Gain, Usage
from ...._solvers.features.ridge import mapped
from ...._solvers.item_models.scoring import ItemModel
from ..factors import FactorScorer
from ..item_models.scorer import ItemScorer
from .scorer import FeatureScorer, fading
from .state import Profile

# The constants below were chosen on validation rows of citeulike-a and three MovieLens sets.
# The number of clicks at which an id has half its weight in a regression.
_HALF_WEIGHT = 5
# The numbers of clicks at which the features of a user, and of an item, count half.
_FADES = (3, 2)
# A user's features are worth so many clicks at first.
_USER_CLICKS = 4
_USERS_AT_ONCE = 4096


class _Asked(NamedTuple):
    """Some users as the two products take them."""

    inputs: sp.csr_array
    queries: np.ndarray


class _ItemTerms(NamedTuple):
    sources: np.ndarray  # the direction that having an item adds to a query
    vectors: np.ndarray
    weights: np.ndarray  # by appeal and by fading, and already in `vectors` and `targets`
    matched: sp.csr_array
    targets: sp.csr_array  # features × items


def _side_by_side(parts: Sequence[_Asked]) -> _Asked:
    inputs = [part.inputs for part in parts if part.inputs.shape[1]] or [parts[0].inputs]
    joined = inputs[0] if len(inputs) == 1 else as_csr(sp.hstack(inputs, "csr"))
    return _Asked(joined, np.hstack([part.queries for part in parts], dtype=np.float32))


def _empty(n_rows: int, n_columns: int = 0) -> sp.csr_array:
    starts = np.zeros(n_rows + 1, np.int32)
    return wrap(np.empty(0, np.float32), starts[:0], starts, (n_rows, n_columns))


@dataclass
class RankerScorer(FeatureScorer):
    """`basis` spans the clicks; see `_solvers.features.clicks` for the terms."""

    base: FactorScorer | ItemScorer
    basis: np.ndarray
    is_aged: bool  # whether a half-life weighs the history

    def learned(self, side: Side, seed: int) -> Profile:
        profile, has_sparse_part = self.profiles[side], isinstance(self.base, ItemScorer)
        described, codes = profile.described(self._counts[side], _HALF_WEIGHT)
        clicks = with_values(self.history, np.ones_like(self.history.data))
        inputs = self._clicks(self._inputs)
        usage = Usage(
            clicks, inputs, self.basis, self.base.predict, self.base.rank, has_sparse_part
        )
        if side == USER:
            solution, relevance, gain = map_users(described, codes, usage, seed)
        else:
            solution, relevance, overlap, gain = map_items(
                described, codes, profile.rows, usage, seed
            )
            profile = profile._replace(overlap=overlap)
        return profile._replace(solution=solution, relevance=relevance, gain=np.array(gain, float))

    @property
    def _inputs(self) -> sp.csr_array:
        return self.base.inputs if isinstance(self.base, ItemScorer) else self.history

    def _clicks(self, rows: sp.csr_array) -> sp.csr_array:
        """The weight of each item, from inputs that may hold counts or several copies of them."""
        shape = (rows.shape[0], len(self.basis))
        if isinstance(self.base, FactorScorer):
            ones = np.ones_like(rows.data)
            return with_values(rows, np.minimum(rows.data, ones) if self.is_aged else ones)
        if rows.shape == shape:
            return rows
        return from_pairs(entry_rows(rows), rows.indices % shape[1], rows.data, shape, "sum")

    @cached_property
    def _items(self) -> _ItemTerms:
        profile = self.profiles[ITEM]
        item_map = ItemMap(profile.solution, profile.overlap)
        directions, appeals = item_map.place(profile.rows)
        directions *= profile.has_features[:, None]
        sources = unit_rows(self.basis[:, : directions.shape[1]])
        late = ~sources.any(axis=1)
        sources[late] = directions[late]
        weights = appeals * fading(self._counts[ITEM], _FADES[ITEM])
        matched = item_map.matched(profile.rows)
        targets = transpose(as_csr(sp.diags_array(weights) @ matched))
        return _ItemTerms(sources, directions * weights[:, None], weights, matched, targets)

    @cached_property
    def _shares(self) -> np.ndarray:
        return share_vectors(self.history, self.basis[:, : self.profiles[USER].solution.shape[1]])

    @cached_property
    def _shares_as_sources(self) -> np.ndarray:
        """From a user's mapped features to the query of the clicks that they foretell."""
        return cross(self._shares, self._items.sources).astype(np.float32)

    def _foretold(self, users: np.ndarray) -> np.ndarray:
        """How many clicks these users' features stand for; −1 is a stranger."""
        if not (profile := self.profiles.get(USER)):
            return np.zeros(len(users), np.float32)
        has_features = (users >= 0) & (profile.rows.indptr[users + 1] > profile.rows.indptr[users])
        return _USER_CLICKS * fading(self._counts[USER][users], _FADES[USER]) * has_features

    def _gains(self, side: Side, users: np.ndarray, clicks: sp.csr_array) -> np.ndarray:
        lengths = reduce_rows(np.add, clicks) + self._foretold(users)
        return Gain(*self.profiles[side].gain).at(lengths)[:, None]

    def _added(self, users: np.ndarray, rows: sp.csr_array) -> list[_Asked]:
        """These users' side of the terms, in the order of `_added_vectors`."""
        clicks, parts = self._clicks(rows), []
        if profile := self.profiles.get(USER):
            shares = with_ones(mapped(select_rows(profile.rows, users), profile.solution))
            shares *= self._foretold(users)[:, None]
            parts.append(_Asked(_empty(len(users)), shares * self._gains(USER, users, clicks)))
        if ITEM in self.profiles:
            gains, queries = self._gains(ITEM, users, clicks), multiply(clicks, self._items.sources)
            if USER in self.profiles:
                queries += multiply(shares, self._shares_as_sources)
            matched = self._items.matched
            inputs = (
                as_csr(clicks @ matched) if matched.nnz else _empty(len(users), matched.shape[1])
            )
            inputs.data *= np.repeat(gains[:, 0], np.diff(inputs.indptr))
            parts.append(_Asked(inputs, queries * gains))
        return parts

    @property
    def _added_vectors(self) -> list[np.ndarray]:
        of_users = [self._shares] if USER in self.profiles else []
        return of_users + ([self._items.vectors] if ITEM in self.profiles else [])

    @cached_property
    def _offered(self) -> tuple[sp.csr_array, Catalogue]:
        """The items' side of the whole score."""
        n_items = len(self.basis)
        if isinstance(self.base, ItemScorer):
            model = cast(ItemModel, self.base.model)
            weights, priors = [model.weights], model.priors
            vectors = model.basis * model.target_scales[:, None]
        else:
            weights, priors = [_empty(0, n_items)], self.base.fold_in.fit.biases[ITEM]
            vectors = self.base.fold_in.fit.vectors[ITEM]
        weights += [self._items.targets] if ITEM in self.profiles else []
        vectors = np.hstack([vectors, *self._added_vectors], dtype=np.float32)
        return as_csr(sp.vstack(weights, "csr")), catalogue(vectors, np.ones_like(priors), priors)

    def _top(self, users: np.ndarray, rows: sp.csr_array, request: Request) -> TopLists:
        if isinstance(self.base, ItemScorer):
            own = _Asked(rows, cast(ItemModel, self.base.model).queries(rows))
        elif len(users) and users[0] < 0:
            own = _Asked(_empty(1), self.base.fold_in.solve(USER, rows, None)[0])
        else:
            own = _Asked(_empty(len(users)), self.base.fold_in.fit.vectors[USER][users])
        inputs, queries = _side_by_side([own, *self._added(users, rows)])
        weights, items = self._offered
        return top_blended(inputs, weights, queries, items, request)

    def rank(self, users: np.ndarray, request: Request) -> TopLists:
        if len(users) <= _USERS_AT_ONCE:
            return self._top(users, select_rows(self._inputs, users), request)
        runs = spans(len(users), entries=_USERS_AT_ONCE)
        parts = (self.rank(users[run], request.for_rows(np.r_[run])) for run in runs)
        return TopLists(*map(np.concatenate, zip(*parts, strict=True)))

    def rank_new(self, history: sp.csr_array, request: Request) -> TopLists:
        return self._top(np.array([-1], np.int32), history, request)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores, known = self.base.predict(users, items), np.flatnonzero((users | items) >= 0)
        distinct, slots = np.unique(users[known], return_inverse=True)
        for run in spans(len(distinct), entries=_USERS_AT_ONCE):
            is_in = (run.start <= slots) & (slots < run.stop)
            rows, columns = (slots[is_in] - run.start).astype(np.int32), items[known[is_in]]
            parts = self._added(distinct[run], select_rows(self._inputs, distinct[run]))
            for part, vectors in zip(parts, self._added_vectors, strict=True):
                added = pair_products(rows, columns, part.queries, vectors)
                if part.inputs.nnz:
                    ones, shape = np.ones_like(added), (len(part.queries), len(vectors))
                    pattern = from_pairs(rows, columns, ones, shape)
                    products = sampled_sparse_products(pattern, part.inputs, self._items.targets)
                    added += with_values(pattern, products)[rows, columns]
                scores[known[is_in]] += added
        return scores

    def _one(self, user: int) -> tuple[np.ndarray, sp.csr_array]:
        users = np.array([user], np.int32)
        return users, select_rows(self._inputs, users)

    def contributions(self, user: int, history: sp.csr_array, item: int) -> np.ndarray | None:
        parts = self.base.contributions(user, history, item)
        if parts is None or ITEM not in self.profiles:
            return parts
        (users, row), terms = self._one(user), self._items
        clicks = self._clicks(row)
        shared = select_rows(terms.matched, history.indices) @ terms.matched[[item]].toarray()[0]
        alike = terms.sources[history.indices] @ terms.vectors[item] + shared * terms.weights[item]
        gain = self._gains(ITEM, users, clicks)[0]
        return parts + gain * clicks.toarray()[0, history.indices] * alike

    def _worth(self, side: Side, user: int, item: int) -> np.ndarray:
        profile, (users, row) = self.profiles[side], self._one(user)
        features = select_rows(profile.rows, np.array([(user, item)[side]]))
        slopes = profile.solution[features.indices]
        if side == USER:
            gain = self._gains(USER, users, self._clicks(row))[0] * self._foretold(users)
            return gain * (slopes @ self._shares[item, :-1])
        inputs, queries = self._added(users, row)[-1]
        length = np.linalg.norm(mapped(features, profile.solution)[0, :-1]) or 1
        shared = (inputs.toarray()[0] * np.sqrt(profile.overlap))[features.indices]
        return self._items.weights[item] * (slopes[:, :-1] @ queries[0] / length + shared)

    def rank_similar(self, items: np.ndarray, request: Request) -> TopLists | None:
        return self.base.rank_similar(items, request)

    def vectors(self) -> tuple[np.ndarray, np.ndarray] | None:
        if (own := self.base.vectors()) is None:
            return None
        added = self._added(np.arange(len(own[USER]), dtype=np.int32), self._inputs)
        users = np.hstack([own[USER], *(part.queries for part in added)], dtype=np.float32)
        return users, np.hstack([own[ITEM], *self._added_vectors], dtype=np.float32)

    def directions(self) -> np.ndarray | None:
        return self._items.sources if ITEM in self.profiles else self.base.directions()
