"""What LinearRanker and NextItem share: their parameters, and a `Blend` as fitted state."""

from collections.abc import Sequence
from typing import Any, Literal

from ...._linalg.blocks import stacked
from ...._ops.csr import resized, row_range
from ...._runtime.rules import AUTO, NONE, integer, real
from ...._solvers.item_models.blend import Blend, Constants
from ...._solvers.item_models.local_ridge import affordable_neighbors
from ...._solvers.item_models.spectral import Spectrum
from ...._solvers.item_models.tasks import Task

Auto = Literal["auto"]
BLEND_RULES = {
    "alpha": real(1e-6, 1e12) | AUTO,
    "min_rating": real() | NONE,
    "n_neighbors": integer() | AUTO,
    "n_components": integer(0) | AUTO,
    "sharpening": real(0, 2) | AUTO,
    **dict.fromkeys(("blend", "prior", "repeat"), real(0, 1e12) | AUTO),
    **dict.fromkeys(
        ("blend_decay", "user_damping", "source_power", "target_power", "factor_power"),
        real(-2, 2) | AUTO,
    ),
}
BLEND_STATE = {f"{name}_": "real" for name in Constants._fields} | {
    "n_components_": "size:rank",
    "n_neighbors_": "integer",
    "components_": "float32[items, rank]",
    "_eigenvalues": "float32[rank]",
    "_is_folded_in": "bool[items]",
}
BLEND_TEXT = {
    "sizes": """
        n_neighbors : int or "auto"
            How many inputs each item is regressed on. "auto" is fewer in larger catalogues.
        n_components : int or "auto"
            The rank of the low-rank part; 0 leaves it out. "auto" goes up to 512.
        """,
    "powers": """
        source_power, target_power : float or "auto"
            A sparse weight is multiplied by these powers of its source's and target's popularity.
        factor_power : float or "auto"
            The low-rank score is multiplied by this power of the item's popularity.
        prior : float or "auto"
            The most used item's score gains this much, and the others' in proportion to their use.
        random_state : int, NumPy generator or None
            The seed of the held-out sample and of the low-rank part.
        """,
    "blend_attributes": """
        components_ : ndarray of shape (n_items, n_components_)
            The basis of the low-rank part.
        constants_ : dict
            Every constant by its parameter's name. Given as parameters, they skip the search.
        alpha_ : float
        n_components_ : int
        """,
}


def neighbor_count(n_neighbors: int | Auto, task: Task) -> int:
    """The parameter's value. A second copy of the items earns half as many more."""
    affordable = affordable_neighbors(task.clicks.shape[1]) * (1 + task.copies) // 2
    return affordable if n_neighbors == "auto" else int(n_neighbors)


def constants_of(state: dict[str, Any], parameters: Sequence[str]) -> dict[str, float]:
    """The fitted value of each of these parameters that is a constant of the model."""
    return {name: state[f"{name}_"] for name in parameters if f"{name}_" in state}


def blend_of(state: dict[str, Any], weight_names: Sequence[str]) -> Blend:
    """The model in `state`, whose weights are named per copy of the items; grown to all items."""
    shape = (len(state["_item_index"]),) * 2
    return Blend(
        Constants._make(state[f"{name}_"] for name in Constants._fields),
        state["n_neighbors_"],
        stacked([resized(state[name], shape) for name in weight_names]),
        Spectrum(state["components_"], state["_eigenvalues"]),
        state["_is_folded_in"],
    )


def keep_blend(state: dict[str, Any], weight_names: Sequence[str], blend: Blend) -> None:
    """The inverse of `blend_of`."""
    constants, state["n_neighbors_"], weights, spectrum, state["_is_folded_in"] = blend
    state.update({f"{name}_": value for name, value in constants._asdict().items()})
    state["components_"], state["_eigenvalues"] = spectrum
    n_items = weights.shape[1]
    for copy, name in enumerate(weight_names):
        state[name] = row_range(weights, copy * n_items, (copy + 1) * n_items)
