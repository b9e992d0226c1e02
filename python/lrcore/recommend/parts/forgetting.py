"""Takes users and items out of any fitted state, by the axes that its schema names."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import whole
from ..._ops.csr import as_csr
from ...base.schema import parse_entry


def without(
    schema: dict[str, str], state: dict[str, Any], kept: dict[str, np.ndarray]
) -> dict[str, Any]:
    """The entries of `state` that change when only the `kept` places of some axes stay.

    A list of positions, such as `index:items[modelled]`, loses those that point at what is gone,
    and its own axis then loses them everywhere.
    """
    entries = {name: parse_entry(schema[name]) for name in schema if state.get(name) is not None}
    kept, changed = dict(kept), {}
    for name, (kind, target, axes, _) in entries.items():
        if kind == "index" and target in kept:
            (axis,) = axes or []
            stays = kept[target][state[name]]
            renumbered = (np.cumsum(kept[target]) - 1)[state[name]].astype(state[name].dtype)
            if axis == "*":
                renumbered = renumbered[stays]
            else:
                kept[axis] = stays & kept.get(axis, True)
            changed[name] = renumbered
    for name, (_, _, axes, _) in entries.items():
        for place, axis in enumerate(axes or ()):
            if axis in kept and not kept[axis].all():
                value = whole(changed.get(name, state[name]))
                changed[name] = _taken(value, np.flatnonzero(kept[axis]), place)
    return changed


def _taken(value: Any, positions: np.ndarray, axis: int) -> Any:
    if isinstance(value, np.ndarray):
        return value.take(positions, axis)
    taken = value[:, positions] if axis else value[positions]
    return as_csr(taken) if sp.issparse(taken) else taken
