"""What every estimator shares: checked parameters, all-or-nothing fits, threads and saving."""

import copy
import functools
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar, cast
from weakref import WeakKeyDictionary

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._linalg.blocks import Partitioned
from .._linalg.streamed import Streamed
from .._ops.devices import DEVICE, HOST, arguments_on_host, each_part, require_device, to_host
from .._runtime.rules import BOOLEAN, N_JOBS, RANDOM_STATE, Rule, integer, real
from .._runtime.threads import threads
from .docs import SHARED_TEXT, expanded

Method = TypeVar("Method", bound=Callable[..., Any])
T = TypeVar("T")


class Estimator(BaseEstimator):
    """Base of all estimators. A subclass adds to three tables, which are merged along its bases.

    `_rules` maps each parameter to its `Rule`. `_state` maps each fitted attribute to its type and
    shape, in the notation of `lrcore.base.schema`; exactly these are saved. Anything else
    that a fitted model needs is `derived` from them. `_docs` holds text that docstrings share:
    a line `$name`, in a class's or a method's, is replaced by that entry.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(),
        "n_neighbors": integer(),
        "max_iter": integer(),
        "tol": real(0),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "device": DEVICE,
        "warm_start": BOOLEAN,
        "verbose": BOOLEAN | integer(0),
    }
    _state: ClassVar[dict[str, str]] = {}
    _docs: ClassVar[dict[str, str]] = SHARED_TEXT
    # Whether `fit` leaves a Dask collection on its workers.
    _accepts_dask = False
    _accepts_sparse = True
    _accepts_nan = False
    n_jobs: int | None
    device: str = HOST
    # During a fit with `warm_start`, the model as it was.
    _earlier: Self | None = None
    # Present exactly when the model is fitted.
    _derived: dict[str, Any]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for table in ("_rules", "_state", "_docs"):
            tables = (vars(base).get(table, {}) for base in reversed(cls.__mro__))
            setattr(cls, table, {name: row for rows in tables for name, row in rows.items()})
        for documented in (cls, *filter(inspect.isfunction, vars(cls).values())):
            documented.__doc__ = expanded(documented.__doc__, cls._docs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to `path`, as one .npz that `lrcore.load` reads.

        Parameters
        ----------
        path : str or path-like
            A file that is already there is replaced only once the new one is complete.
        """
        from .saving import write_model  # needs pyarrow, which is slow to import

        write_model(self._fitted(), path)

    @classmethod
    def _from_format_1(cls, parameters: dict[str, Any], state: dict[str, Any]) -> None:
        """Bring what a file of format 1 holds up to date, in place."""

    def __sklearn_is_fitted__(self) -> bool:
        return "_derived" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse
        tags.input_tags.allow_nan = self._accepts_nan
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_derived": {}} if "_derived" in state else state

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")

    def _check_parameters(self) -> None:
        for name in _parameter_names(type(self).__init__):
            if name in self._rules:  # a caller's subclass may have parameters of its own
                self._rules[name].check(f"{type(self).__name__}'s {name}", getattr(self, name))

    def _without_partitions(self) -> Self:
        """The model to send to workers, without the state that is already there."""
        remote = [name for name, value in vars(self).items() if isinstance(value, Partitioned)]
        if not remote:
            return self
        light = copy.copy(self)
        light.__dict__.update(dict.fromkeys(remote))
        return light

    def _snapshot(self) -> Self:
        """The model as it is now, at no cost: a writer replaces `__dict__` and never edits it."""
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = self.__dict__
        return snapshot

    def _fitted(self) -> Self:
        """A snapshot, or NotFittedError."""
        model = self._snapshot()
        model._require_fitted()
        return model


@functools.cache
def _parameter_names(constructor: Callable[..., None]) -> list[str]:
    """`get_params` reads the signature each time, which a small fit notices."""
    return sorted(inspect.signature(constructor).parameters)


# Writers of one model queue here. A lock kept in the model would stand in the way of copying it.
_writer_locks: "WeakKeyDictionary[Estimator, threading.RLock]" = WeakKeyDictionary()
os.register_at_fork(after_in_child=_writer_locks.clear)


def _off_device(value: Any) -> Any:
    if isinstance(value, Streamed):
        return value.to_collection()
    return to_host(each_part(_off_device, value))


def _for_caller(result: Any, device: str) -> Any:
    if device != HOST:
        return _off_device(result)
    return result.to_collection() if isinstance(result, Partitioned) else result


def _writing(method: Method, draft_of: Callable[[Estimator], Estimator]) -> Method:
    """Runs `method` on a draft, which the model becomes in one step, and only on success."""

    @functools.wraps(method)
    def wrapper(self: Estimator, *args: Any, **options: Any) -> Any:
        with _writer_locks.setdefault(self, threading.RLock()):
            draft = draft_of(self)
            draft._check_parameters()
            args, options = arguments_on_host(args, options, "n_features_in_" in draft._state)
            with threads(draft.n_jobs):
                result = method(draft, *args, **options)
            draft.__dict__.pop("_earlier", None)
            state: dict[str, Any] = vars(draft) | {"_derived": {}}
            if draft.device != HOST:
                state |= {name: _off_device(state[name]) for name in state.keys() & draft._state}
            self.__dict__ = state
        return self if result is draft else _for_caller(result, draft.device)

    return cast(Method, wrapper)


def _blank_draft(model: Estimator) -> Estimator:
    require_device(model.device)
    draft = object.__new__(type(model))
    kept = {name: value for name, value in vars(model).items() if name not in model._state}
    draft.__dict__ = kept | {"_derived": {}}
    if getattr(model, "warm_start", False) and model.__sklearn_is_fitted__():
        draft._earlier = model._snapshot()
    return draft


def _fitted_draft(model: Estimator) -> Estimator:
    model._require_fitted()
    return copy.copy(model)


def fitting(method: Method) -> Method:
    """Marks `fit` and its like. It starts from no state; if it fails, the model is unchanged."""
    return _writing(method, _blank_draft)


def updating(method: Method) -> Method:
    """Marks a change to a fitted model. It must replace arrays, never write into them."""
    return _writing(method, _fitted_draft)


def using(method: Method) -> Method:
    """Marks a method that reads a fitted model. It sees one whole state, and waits for no one."""

    @functools.wraps(method)
    def wrapper(self: Estimator, *args: Any, **options: Any) -> Any:
        model = self._fitted()
        args, options = arguments_on_host(args, options, "n_features_in_" in model._state)
        with threads(model.n_jobs):
            return _for_caller(method(model, *args, **options), model.device)

    return cast(Method, wrapper)


class derived(Generic[T]):
    """A property computed once from the fitted state, never saved, and dropped when it changes."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, model: Estimator | None, owner: type | None = None) -> T:
        if model is None:
            return cast(T, self)
        cache, name = model._derived, self.compute.__name__
        if name not in cache:
            cache[name] = self.compute(model)
        return cache[name]
