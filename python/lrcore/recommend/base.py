"""The interface of every recommender. Subclasses work in indices and never see an id."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse as sp

from .. import metrics
from .._linalg.blocks import Blocks, row_offsets, stack_blocks, whole
from .._ops.csr import merged, with_values
from .._ops.ratings.side import Side
from .._ops.ratings.top_lists import Request, TopLists
from .._runtime.progress import warn
from .._runtime.rules import one_of
from .._runtime.threads import threads
from ..base.estimator import Estimator, derived, fitting, updating, using
from ..data.features import Features
from ..data.ids import IdIndex
from ..data.pairs import Given, Role, some_pairs
from ..data.ratings import Ratings, pair_codes
from ..data.roles import Roles
from ..data.selection import Selector, Visit
from ..data.table import Rows, Table
from ..distributed.inputs import local_pairs, local_ratings, per_row, training_table
from .parts.docs import RECOMMENDER_TEXT
from .parts.features.joining import PlainModel
from .parts.features.state import FEATURE_STATE, FeatureState
from .parts.filters import (
    STRANGER,
    Askers,
    ItemFilter,
    ItemGroups,
    read_groups,
    read_item_filter,
    warn_unknown,
)
from .parts.forgetting import without
from .parts.history import HISTORY_STATE, Activity, History, News, Reading
from .parts.lists import Lister
from .parts.recency import HALF_LIFE, Decay, choose_half_life
from .parts.results import Recommendations
from .parts.scorer import Scorer
from .parts.shaping import Shaping

_UNKNOWN = one_of("raise", "popular")


class Recommender(Estimator, ABC):
    """Fits, predicts, recommends and updates in the caller's own ids.

    Every recommender derives directly from this class, and gives `_fit`, `_update` and `_scorer`.
    """

    predicts_ratings = True
    _takes_features = False
    # Whether a ranker tells many clicks on a pair from one.
    _keeps_counts = False
    _state = HISTORY_STATE | FEATURE_STATE | {"_roles": "json?", "_decay": "float64[3]?"}
    _rules = {"half_life": HALF_LIFE}
    _docs = RECOMMENDER_TEXT
    # The names of the columns that `fit` read.
    _roles: Roles | None = None
    _decay: np.ndarray | None = None
    _user_index: IdIndex
    _item_index: IdIndex
    _history: Blocks
    _dismissed: Blocks
    rating_range_: np.ndarray

    @abstractmethod
    def _fit(self) -> None:
        """Learn from `_history`."""

    @abstractmethod
    def _update(self, news: News) -> None:
        """Catch up with `_history`, which has the new rows already and may have grown."""

    @derived
    def _scorer(self) -> Scorer:
        """What answers from the fitted state."""
        raise NotImplementedError

    @derived
    def _served(self) -> Scorer:
        """`_scorer`, with what any features add."""
        return self._plain.served(FeatureState.of(self))

    @property
    def _plain(self) -> PlainModel:
        graphs = [getattr(self, f"_{side.noun}_graph", None) for side in Side]
        is_aged = self._decay is not None
        return PlainModel(self._scorer, self._history, self.predicts_ratings, is_aged, graphs)

    @property
    def user_ids_(self) -> np.ndarray:
        """The users that the model knows."""
        return self._user_index.ids

    @property
    def item_ids_(self) -> np.ndarray:
        """The items that the model knows."""
        return self._item_index.ids

    @property
    def half_life_(self) -> float | timedelta | None:
        """The half-life in use, if any: a timedelta for dates, or else in the unit of the times."""
        return None if self._decay is None else Decay(*self._decay).length

    @classmethod
    def _from_format_1(cls, parameters: dict[str, Any], state: dict[str, Any]) -> None:
        super()._from_format_1(parameters, state)
        if not (cls.predicts_ratings or cls._keeps_counts):
            history = state["_history"]
            state["_history"] = with_values(history, np.ones_like(history.data))

    @property
    def _reading(self) -> Reading:
        min_rating = getattr(self, "min_rating", None)
        decay = None if self._decay is None else Decay(*self._decay)
        name = type(self).__name__
        return Reading(name, self.predicts_ratings, min_rating, self._keeps_counts, decay)

    @derived
    def _known(self) -> History:
        return History(*(getattr(self, name) for name in HISTORY_STATE))

    def _keep_history(self, history: History) -> None:
        self.__dict__.update(zip(HISTORY_STATE, history, strict=True))
        self._derived.clear()

    @derived
    def _selector(self) -> Selector:
        return Selector(self._user_index, self._item_index, self._roles or {}, self.rating_range_)

    def _as_ratings(self, X: Given, y: Given = None) -> Ratings:
        """Further rows, read by the column roles of `fit`."""
        return local_ratings(some_pairs(X, "ratings", self._roles), y, roles=self._roles)

    def _remember(self, X: Given, y: Given) -> Table:
        """The first step of every fit. The table has what the history drops, such as times."""
        X, half_life = some_pairs(X, "ratings"), getattr(self, "half_life", None)
        if isinstance(half_life, str) and half_life == "auto":
            X, y = local_ratings(X, y), None
            half_life = choose_half_life(self, X) if len(X) else None
        table = training_table(X, y, type(self).__name__, self._accepts_dask)
        self._roles = table.roles
        if half_life is not None and table.n_rows:
            self._decay = np.array(Decay.of(half_life, table.rows), np.float64)
        self._keep_history(self._reading.first(table))
        return table

    @contextmanager
    def _adding(self, user_features: Given, item_features: Given) -> Iterator[None]:
        """Reads features before a fit or an update, so that it fails early, and adds them after."""
        given, features = (user_features, item_features), FeatureState.of(self)
        if not self._takes_features and any(one is not None for one in given):
            raise TypeError(
                f"{type(self).__name__} takes no features; use LinearRanker, NextItem or "
                "ImplicitALS for clicks, and ALS or BayesianMF for ratings"
            )
        batches = [features.read(side, given[side]) for side in Side]
        yield
        if any(batches):
            before = self._known
            history = before._replace(
                matrix=whole(before.matrix), dismissed=whole(before.dismissed)
            )
            history = history.with_ids(*(batch.ids if batch else () for batch in batches))
            self._keep_history(history)
            if history.matrix.shape != before.matrix.shape:
                self._update(News.of_ids(history))
            for side, batch in zip(Side, batches, strict=True):
                if batch:
                    features = features.added(side, batch, before[:2][side], history[:2][side])
        self._derived.clear()
        if features.profiles:
            features = features.grown(self._history.shape)
            self._plain.learned(features, self.get_params()["random_state"]).keep_in(self)

    @derived
    def _activity(self) -> Activity:
        return Activity(self._history, self._dismissed, self._decay is not None)

    @derived
    def _lister(self) -> Lister:
        with threads(self.n_jobs):
            return Lister(self._selector, self._activity, self._served, self._roles)

    @fitting
    def fit(
        self, X: Given, y: Given = None, *, item_features: Given = None, user_features: Given = None
    ) -> Self:
        """Learn from ratings or clicks.

        The model remembers which column played which role, and reads later tables in that way.

        Parameters
        ----------
        $rows
        $values
        $features

        $returns_self
        """
        with self._adding(user_features, item_features):
            self._remember(X, y)
            self._fit()
        return self

    @updating
    def update(
        self,
        X: Given = None,
        y: Given = None,
        *,
        item_features: Given = None,
        user_features: Given = None,
    ) -> Self:
        """Take in new rows, and solve again the users and items that they touch.

        New ids are added. A new rating replaces the old one, and a ranker adds counts.
        Parameters that `fit` chose are kept, so refit once much of the data is new. Features are
        encoded as they were at `fit`, replace any that an id had, and may come without rows.

        Parameters
        ----------
        $rows
        $values
        $features

        $returns_self
        """
        if X is None and item_features is None and user_features is None:
            raise TypeError("update needs rows, item_features or user_features")
        with self._adding(user_features, item_features):
            if X is not None and len(ratings := self._as_ratings(X, y)):
                if since := self._reading.decay:
                    self._decay = np.array(since.until(ratings.times))
                history, news = self._reading.more(self._known, ratings, since)
                self._keep_history(history)
                self._update(news)
        return self

    @updating
    def forget(self, users: Given = (), items: Given = ()) -> Self:
        """Remove users or items: their ids, their rows and all that is stored for them.

        Nothing is solved again. What the others' factors, weights and biases learnt from the
        removed rows stays in them until the next `fit`, as do the parameters that `fit` chose.

        Parameters
        ----------
        users, items : id or ids
            Those to remove. Any that the model does not know are counted in a warning.

        $returns_self
        """
        kept = {"users": self._all_but(users, "user"), "items": self._all_but(items, "item")}
        self._forget(kept)
        return self

    def _all_but(self, given: Given, role: Role) -> np.ndarray:
        ids = [] if given is None else self._selector.ids(given, role, f"{role}s")
        index = self._selector.ids_by_role(role)
        codes, stays = index.lookup(ids), np.ones(len(index), bool)
        warn_unknown(f"{role}s=", role, ids, codes < 0)
        stays[codes[codes >= 0]] = False
        if not stays.any():
            raise ValueError(f"cannot forget every {role}: discard the model instead")
        return stays

    def _forget(self, kept: dict[str, np.ndarray]) -> None:
        """Keep these places of the axes "users" and "items". Override it for state without them."""
        self.__dict__.update(without(self._state, self.__dict__, kept))

    @using
    def predict(self, X: Given) -> np.ndarray:
        """Score pairs of a user and an item.

        For an unknown id it falls back on the biases that are known, and warns with a count.

        Parameters
        ----------
        X : Ratings, dataframe, path, sparse matrix or pairs of ids
            The pairs. Any other columns are not read.

        Returns
        -------
        ndarray of shape (n_rows,)
            A rating within the training range, or a ranker's score.
        """
        return per_row(X, self._predict_here, lambda: self._without_partitions().predict)

    def _predict_here(self, X: Given) -> np.ndarray:
        return self._clipped(self._served.predict(*self._pairs(X)))

    def _pairs(self, X: Given) -> tuple[np.ndarray, np.ndarray]:
        pairs = local_pairs(some_pairs(X, "pairs", self._roles), self._roles)
        users, items = pair_codes(pairs, self._user_index, self._item_index, self._roles)
        if unknown := np.count_nonzero((users | items) < 0):
            warn(
                f"{unknown:,} of {len(users):,} rows have an unknown user or item; "
                "they are predicted from the biases that are known"
            )
        return users, items

    @using
    def _predict_codes(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._clipped(self._served.predict(users, items))

    def _clipped(self, scores: np.ndarray) -> np.ndarray:
        scores = scores.astype(np.float64, copy=False)
        return np.clip(scores, *self.rating_range_) if self.predicts_ratings else scores

    def score(self, X: Given, y: Given = None) -> float:
        """The model's quality on held-out rows, by which scikit-learn's searches choose.

        Parameters
        ----------
        $rows
        $values

        Returns
        -------
        float
            The negated RMSE of a model that predicts ratings, and NDCG@10 of a ranker.
        """
        return metrics.scorer("rmse" if self.predicts_ratings else "ndcg")(self, X, y)

    def recommend(
        self,
        users: Given = None,
        n: int = 10,
        exclude_seen: bool = True,
        exclude: Given = None,
        candidates: Given = None,
        unknown: Literal["raise", "popular"] = "raise",
        *,
        groups: Given = None,
        max_per_group: int | None = None,
        novelty: float = 0.0,
        diversity: float = 0.0,
    ) -> Recommendations:
        """The best items for one user, for several or for all.

        Parameters
        ----------
        users : id or ids, optional
            Whom the lists are for; by default every user.
        $length
        $exclude_seen
        $filters
        unknown : "raise" or "popular"
            Whether an unknown user raises `UnknownIdError`, or gets the most used items.
        $shaping

        $returns_lists
        """
        _UNKNOWN.check("unknown", unknown)
        model, quickly = self._fitted(), None
        lister = model._lister
        if users is None:
            askers = Askers(model.user_ids_, "user")
            rank = partial(model._rank_everyone, exclude_seen)
        else:
            hint = '; use recommend_new, or unknown="popular"' if unknown == "raise" else None
            codes, askers = lister.find(users, "user", hint)
            rank = partial(lister.rank_users, codes, exclude_seen)
            if len(codes) == 1 and (user := codes.item()) >= 0:
                quickly = partial(lister.rank_one, user, exclude_seen)
        shaping = Shaping(groups, max_per_group, novelty, diversity)
        return lister.lists(model, rank, askers, n, exclude, candidates, shaping, quickly)

    def recommend_new(
        self,
        history: Given,
        n: int = 10,
        exclude_seen: bool = True,
        exclude: Given = None,
        candidates: Given = None,
        *,
        groups: Given = None,
        max_per_group: int | None = None,
        novelty: float = 0.0,
        diversity: float = 0.0,
    ) -> Recommendations:
        """The best items for someone outside the model, which is left unchanged.

        Parameters
        ----------
        history : items, or ratings by item
            A dict, Series, table or sparse row of ratings or counts; or a list of items, each of
            which is one click or the highest rating. If it holds nothing that the model can
            learn from, the most used items are listed.
        $length
        $exclude_seen
        $filters
        $shaping

        $returns_lists
        """
        model = self._fitted()
        rank = partial(model._rank_stranger, model._selector.history(history), exclude_seen)
        shaping = Shaping(groups, max_per_group, novelty, diversity)
        return model._lister.lists(model, rank, STRANGER, n, exclude, candidates, shaping)

    def similar_items(
        self,
        items: Given = None,
        n: int = 10,
        exclude: Given = None,
        candidates: Given = None,
        *,
        groups: Given = None,
        max_per_group: int | None = None,
        novelty: float = 0.0,
        diversity: float = 0.0,
    ) -> Recommendations:
        """The items most like one item, several or all. An item is never on its own list.

        Parameters
        ----------
        items : id or ids, optional
            What the lists are for; by default every item.
        $length
        $filters
        $shaping

        $returns_lists
        """
        model, quickly = self._fitted(), None
        lister = model._lister
        codes, askers = lister.find(lister.selector.items if items is None else items, "item")
        if len(codes) == 1:
            quickly = partial(lister.scorer.rank_one_similar, codes.item(), codes)
        shaping = Shaping(groups, max_per_group, novelty, diversity)
        rank = partial(lister.rank_similar, codes)
        return lister.lists(model, rank, askers, n, exclude, candidates, shaping, quickly)

    @using
    def explain(self, user: Given, item: Given, n: int = 5) -> Recommendations:
        """The items in a user's history that add most to the score of an item.

        Features are named among them, as in "item genres=comedy", by what they add. They and the
        history are two views of one part of the score, so the two do not sum to it.
        A model whose score is no such sum raises NotImplementedError.

        Parameters
        ----------
        user, item : id
            The pair whose score is explained.
        n : int
            The most items to name.

        Returns
        -------
        Recommendations
            Those items, with what each adds as its score.
        """
        if (found := self._lister.explain(user, item, n)) is None:
            raise NotImplementedError(
                f"{type(self).__name__} cannot explain: "
                "its scores are not sums over a user's history"
            )
        return found

    @using
    def item_filter(self, items: Given) -> ItemFilter:
        """Look up a set of items once, so that filtering by it costs next to nothing.

        Parameters
        ----------
        items : ids, or a mask over `item_ids_`
            Any that the model does not know are counted in a warning, and join in once it does.

        Returns
        -------
        ItemFilter
            To pass as `candidates=` or `exclude=`. It stays right after `update`, `forget` and
            `fit`, and with any other model.
        """
        return read_item_filter(items, self._selector)

    @using
    def item_groups(self, groups: Given) -> ItemGroups:
        """Look up the groups of the items once, as `item_filter` does a set of them.

        Parameters
        ----------
        groups : mapping, Series or table of two columns
            The group of each item id.

        Returns
        -------
        ItemGroups
            To pass as `groups=`.
        """
        return read_groups(groups, self._selector)

    @using
    def vectors(self) -> tuple[Features, Features]:
        """Vectors for a vector database, with any biases folded in.

        A model whose score is no dot product of two short vectors raises NotImplementedError.

        Returns
        -------
        users, items : Features
            `users.matrix @ items.matrix.T` is the score by which lists are ordered. Clipped to
            `rating_range_`, it is a predicted rating.
        """
        found = self._served.vectors()
        if found is None:
            raise NotImplementedError(
                f"{type(self).__name__} has no vectors: its score is no dot product of a user's "
                "factors and an item's; ALS and ImplicitALS have them"
            )
        return Features(self._user_index, found[0]), Features(self._item_index, found[1])

    def _rank_everyone(self, exclude_seen: bool, request: Request) -> TopLists:
        seen = self._activity.seen
        options = (seen, row_offsets(seen), request, exclude_seen)
        return TopLists(*stack_blocks(self._without_partitions()._rank_block, *options))

    def _rank_block(
        self, seen: sp.csr_array, first: int, request: Request, exclude_seen: bool
    ) -> TopLists:
        users = np.arange(first, first + seen.shape[0], dtype=np.int32)
        request = request.for_rows(users)
        return self._served.rank(users, request.blocking(seen) if exclude_seen else request)

    def _rank_stranger(self, visit: Visit, exclude_seen: bool, request: Request) -> TopLists:
        row, dismissed, events = self._reading.stranger(self._known, visit)
        if exclude_seen:
            request = request.blocking(row if dismissed is None else merged(row, dismissed))
        if not row.nnz:
            return self._lister.rank_popular(1, request)
        return self._rank_visit(row, events, request)

    def _rank_visit(self, row: sp.csr_array, events: Rows, request: Request) -> TopLists:
        """A stranger's list from `row`, their likes. Override it to use the order of `events`."""
        return self._served.rank_new(row, request)
