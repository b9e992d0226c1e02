"""`recommend` and `similar`."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

import lrcore

from .models import load_recommender, use_device
from .options import Device, Encoding, Json, Length, ModelFile, Output, with_reading_options

if TYPE_CHECKING:
    import numpy as np

    from ..data.pairs import Role
    from ..recommend.base import Recommender
    from ..recommend.parts.results import Recommendations
    from .output import Columns

# Lists are ranked and written about this many rows at a time, which bounds the memory.
_BATCH_ROWS = 1 << 18
Novelty = Annotated[float, Option(min=0, max=1, metavar="X", help="Lean from popular items.")]
Diversity = Annotated[
    float, Option(min=0, max=1, metavar="X", help="Lean from items like those already listed.")
]


def some(what: str) -> Any:
    """An option for some ids."""
    return Option(metavar="ID|FILE", help=f"{what}; repeat it, or name one file.")


IncludeSeen = Annotated[
    bool, Option("--include-seen", help="List items that the user has had too, as for groceries.")
]


@dataclass
class ListOptions:
    n: Length = 10
    exclude: Annotated[list[str] | None, some("Items, or pairs, never to list")] = None
    candidates: Annotated[list[str] | None, some("The only items, or pairs, to list")] = None
    groups: Annotated[
        Path | None, Option(metavar="FILE", help="A table of item ids and groups.")
    ] = None
    group_column: Annotated[str | None, Option(metavar="NAME", help="Its column of groups.")] = None
    max_per_group: Annotated[
        int | None, Option(min=1, metavar="N", help="The most items of one group in a list.")
    ] = None
    novelty: Novelty = 0.0
    diversity: Diversity = 0.0
    titles: Annotated[
        Path | None, Option(metavar="FILE", help="A table of item ids and titles.")
    ] = None
    encoding: Encoding = "utf-8"
    output: Output = None
    json: Json = False

    def load(self, path: Path, asked: list[str] | None) -> "Recommender":
        """The model, once the output is known to be safe."""
        from .output import check_output
        from .selections import files_among

        if (self.groups is None) != (self.max_per_group is None):
            raise BadParameter("give --groups and --max-per-group together.")
        files = files_among(asked, self.exclude, self.candidates)
        check_output(self.output, [path, self.titles, self.groups, *files])
        return load_recommender(path)

    def prepared(self, model: "Recommender", owner: "Role | None") -> dict[str, Any]:
        """The library's options, with all that can be looked up once."""
        from .selections import read_groups, read_selection

        selector = model._selector
        options = {
            name: getattr(self, name) for name in ("n", "max_per_group", "novelty", "diversity")
        }
        for name in ("exclude", "candidates"):
            given = read_selection(
                getattr(self, name), f"--{name}", "item", selector, self.encoding
            )
            if given is not None:
                found = selector.ids_or_pairs(given, name, "item", owner)
                options[name] = (
                    found if isinstance(found, lrcore.Ratings) else model.item_filter(found)
                )
        if self.groups:
            groups = read_groups(self.groups, self.group_column, selector, self.encoding)
            options["groups"] = model.item_groups(groups)
        return options

    def write(self, model: "Recommender", lists: "Iterator[Recommendations]") -> None:
        from .output import emit_batches

        batches = ((list(top._columns().items()), top.item_codes) for top in lists)
        emit_batches(self._titled(model, batches), self.output, self.json)

    def _titled(
        self, model: "Recommender", batches: "Iterator[tuple[Columns, np.ndarray]]"
    ) -> "Iterator[Columns]":
        from .._runtime.progress import warn
        from ..data.tables.titles import titles_by_code

        if not self.titles:
            yield from (columns for columns, _ in batches)
            return
        given = lrcore.read_titles(self.titles, encoding=self.encoding)
        titles, n_rows, n_untitled = titles_by_code(given, model._item_index), 0, 0
        is_untitled = titles == None  # noqa: E711
        for columns, codes in batches:
            n_rows, n_untitled = n_rows + len(codes), n_untitled + is_untitled[codes].sum()
            yield [*columns, ("title", titles[codes])]
        if n_untitled:
            warn(f"{n_untitled:,} of {n_rows:,} listed items have no title in {self.titles}")


def _in_batches(
    rank: "Callable[..., Recommendations]",
    askers: "np.ndarray",
    n_items: int,
    options: dict[str, Any],
) -> "Iterator[Recommendations]":
    from ..data.ids import factorize

    step = max(_BATCH_ROWS // min(options["n"], n_items), 1)
    if len(askers) <= step:
        yield rank(askers, **options)
        return
    rank(askers[:0], **options)  # counts the unknown ids of the filters, once and in all
    pairs = {name: one for name, one in options.items() if isinstance(one, lrcore.Ratings)}
    for begin in range(0, len(askers), step):
        batch = factorize(askers[begin : begin + step])[0]
        own = {
            name: one[(batch.lookup(one.user_index) >= 0)[one.user_codes]]
            for name, one in pairs.items()
        }
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* are unknown, such as")
            top = rank(askers[begin : begin + step], **options | own)
        yield top


def _askers(
    model: "Recommender", values: list[str] | None, role: "Role", encoding: str, hint: str | None
) -> "np.ndarray":
    """The ids asked for, by default all. An unknown one fails here, before anything is written."""
    from .selections import read_selection

    given = read_selection(values, f"--{role}", role, model._selector, encoding)
    if given is None:
        return model._selector.ids_by_role(role).ids
    return model._lister.find(given, role, hint)[1].ids


@with_reading_options
def recommend(
    reading: ListOptions,
    model: ModelFile,
    user: Annotated[list[str] | None, some("Whom to list for, by default everyone")] = None,
    liked: Annotated[
        list[str] | None, Option(metavar="ID", help="An item that a new user liked; repeatable.")
    ] = None,
    unknown: Annotated[
        str, Option(metavar="raise|popular", help="What to do for an unknown user.")
    ] = "raise",
    include_seen: IncludeSeen = False,
    device: Device = None,
) -> None:
    """\b
    Examples:
      lrcore recommend model.npz --user 42 -n 5 --titles movies.csv
      lrcore recommend model.npz --liked 1 --liked 260
      lrcore recommend model.npz --candidates in-stock.txt --novelty 0.3 -o everyone.parquet
      lrcore recommend model.npz --groups genres.csv --max-per-group 2
    """
    if user and liked:
        raise BadParameter("give --user or --liked, not both.")
    estimator = reading.load(model, user)
    use_device(estimator, device)
    options = reading.prepared(estimator, None if liked else "user")
    options["exclude_seen"] = not include_seen
    if liked:
        return reading.write(estimator, iter([estimator.recommend_new(liked, **options)]))
    hint = None if unknown == "popular" else '; use --liked, or unknown="popular"'
    askers = _askers(estimator, user, "user", reading.encoding, hint)
    options["unknown"], n_items = unknown, len(estimator.item_ids_)
    reading.write(estimator, _in_batches(estimator.recommend, askers, n_items, options))


@with_reading_options
def similar(
    reading: ListOptions,
    model: ModelFile,
    items: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Default all.")] = None,
    item: Annotated[list[str] | None, some("The same")] = None,
) -> None:
    """\b
    Example:
      lrcore similar model.npz --item 260 --titles movies.csv
    """
    queries = [*(items or []), *(item or [])]
    estimator = reading.load(model, queries)
    options, n_items = reading.prepared(estimator, "item"), len(estimator.item_ids_)
    askers = _askers(estimator, queries, "item", reading.encoding, "")
    reading.write(estimator, _in_batches(estimator.similar_items, askers, n_items, options))
