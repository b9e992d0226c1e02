"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from ..data.ratings import Ratings
    from ..data.roles import Roles
    from ..io.readers.matrix_table import NamedMatrix

# The flags for options that the library's messages name.
FLAGS = {
    **{f"{role}=": f"--{role}-column" for role in ("user", "item", "rating", "time")},
    **{f"{name}=": f"--{name}" for name in ("sep", "encoding", "header", "decimal", "missing")},
    "index=": "--index-column",
    "label=": "--label-column",
    "time_format=": "--time-format",
    "n_features=": "--n-features",
    "zero_based=False": "--one-based",
    "drop_missing=True": "--drop-missing",
    **{f'layout="{name}"': f"--layout {name}" for name in ("long", "wide", "lists")},
    "rating=False": "--clicks",
    "time=False": "--no-time",
    "header=True": "--header",
    "header=False": "--no-header",
    'unknown="popular"': "--unknown popular",
}


def _column(role: str) -> Any:
    help = f"The {role} column's name, or position from 0."
    return Option(f"--{role}-column", f"--{role}", metavar="COLUMN", help=help)


DataFile = Annotated[Path, Argument(metavar="FILE", help="The data.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that `lrcore fit` saved.")]
FeatureFile = Annotated[
    Path | None, Option(metavar="FILE", help="A table with a row for each, new ones too.")
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="Where to compute: cpu (the default), cuda or cuda:N.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Length = Annotated[int, Option("-n", min=1, metavar="N", help="The length of each list.")]
Encoding = Annotated[str, Option("--encoding", metavar="NAME", help="The text's encoding.")]
Output = Annotated[
    Path | None,
    Option("-o", "--output", metavar="OUT", help="Write .csv, .tsv, .json, .jsonl or .parquet."),
]
Parameters = Annotated[
    list[str] | None,
    Option("--param", "-p", metavar="NAME=VALUE", help="Set a parameter of the model; repeatable."),
]


@dataclass
class TextOptions:
    sep: Annotated[str | None, Option("--sep", metavar="TEXT", help="What separates cells.")] = None
    encoding: Encoding = "utf-8"
    header: Annotated[bool | None, Option(help="Whether the first row holds names.")] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark.")] = None
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A marker of an empty cell; repeatable.")
    ] = None

    def given(self) -> dict[str, Any]:
        """The options that are not None, by their names in the library."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass
class PairsOptions(TextOptions):
    user: Annotated[str | None, _column("user")] = None
    item: Annotated[str | None, _column("item")] = None
    layout: Annotated[
        str | None,
        Option(metavar="NAME", help="long, wide (a column per item) or lists (a user, its items)."),
    ] = None
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Leave out rows that lack their user, item or time.")
    ] = False

    def read(self, path: Path, roles: "Roles | None" = None) -> "Ratings":
        """Columns that a model's `roles` name keep them, unless an option says otherwise."""
        from ..data.roles import ROLES
        from ..data.tables.convert import Reading
        from ..io.readers.ratings import read_as

        options: dict[str, Any] = {"clicks": True, "no_time": True} | self.given()
        choices = {role: options.pop(role, None) for role in ROLES}
        declined = {"rating": options.pop("clicks"), "time": options.pop("no_time")}
        choices |= {role: False for role, is_declined in declined.items() if is_declined}
        return read_as(path, Reading(choices, roles=roles, **options))


@dataclass
class RatingsOptions(PairsOptions):
    rating: Annotated[str | None, _column("rating")] = None
    time: Annotated[str | None, _column("time")] = None
    time_format: Annotated[str | None, Option(metavar="FORMAT", help="As for strptime.")] = None
    clicks: Annotated[bool, Option("--clicks", help="Read no ratings: rows are clicks.")] = False
    no_time: Annotated[bool, Option("--no-time", help="Read no times.")] = False


@dataclass
class MatrixOptions(TextOptions):
    transpose: Annotated[bool, Option("--transpose", help="Samples are the columns.")] = False
    index: Annotated[str | None, _column("index")] = None
    label: Annotated[str | None, _column("label")] = None
    n_features: Annotated[int | None, Option(metavar="N", help="A LIBSVM file's columns.")] = None
    zero_based: Annotated[
        bool | None, Option("--zero-based/--one-based", help="How a LIBSVM file counts columns.")
    ] = None

    def read(self, path: Path) -> "NamedMatrix":
        from ..data.tables.convert import Reading
        from ..io.readers.matrix import read_named_matrix

        text = {name: value for name, value in self.given().items() if hasattr(TextOptions, name)}
        reading = Reading({"index": self.index, "label": self.label}, **text)
        return read_named_matrix(path, reading, self.transpose, self.n_features, self.zero_based)


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer each field of the command's `reading` parameter, a dataclass, as an option."""
    own = dict(inspect.signature(command).parameters)
    group = own.pop("reading").annotation
    fields = inspect.signature(group).parameters

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        command(reading=group(**{name: values.pop(name) for name in fields}), **values)

    parameters = [*own.values(), *fields.values()]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {one.name: one.annotation for one in parameters}
    return expanded


def feature_options(
    models: Iterable[Any], items: Path | None, users: Path | None, encoding: str
) -> dict[str, Any]:
    """The arguments of `fit` or `update` for the files that were given, if a model takes them."""
    from ..io.readers.features import read_columns
    from ..io.readers.source import Source

    if (items or users) and not any(model._takes_features for model in models):
        raise BadParameter(
            "features need linear-ranker, next-item, implicit-als, als or bayesian-mf."
        )
    return {
        f"{role}_features": read_columns(Source.of(path), role, encoding=encoding)
        for role, path in (("item", items), ("user", users))
        if path
    }
