"""`embed`, `cluster` and `complete`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import lrcore

from .models import EMBEDDINGS, configure, create, with_progress
from .options import DataFile, Device, Json, MatrixOptions, Output, Parameters, with_reading_options

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from matplotlib.figure import Figure

    from .._ops.csr import Matrix
    from ..impute.completion import MatrixCompletion
    from ..io.readers.matrix_table import NamedMatrix
    from ..io.readers.samples import Samples

Plot = Annotated[Path | None, Option(metavar="PNG", help="Draw the rows: .png, .svg or .pdf.")]


@with_reading_options
def embed(
    reading: MatrixOptions,
    file: DataFile,
    method: Annotated[
        str, Option("--method", "-m", metavar="NAME", help=", ".join(EMBEDDINGS))
    ] = "manifold-mf",
    components: Annotated[
        int | None, Option("--components", "-k", min=1, metavar="K", help="How many columns.")
    ] = None,
    param: Parameters = None,
    device: Device = None,
    output: Output = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Row names and labels are kept. OUT may also be .npy.

    \b
    Examples:
      lrcore embed digits.csv --method isomap -o points.csv --plot points.png
      lrcore embed genes.tsv --transpose --method nmf -k 5 -o factors.parquet
    """
    model = create(method, EMBEDDINGS)
    configure([model], param, device, n_components=components)
    _check_outputs(file, output, plot)
    matrix = reading.read(file)
    points = with_progress(model.fit_transform, model, matrix.values)
    figure = _draw(points, matrix.labels) if plot else None
    _emit(matrix, points, [f"component_{at + 1}" for at in range(points.shape[1])], output, json)
    _save(figure, plot)


@with_reading_options
def cluster(
    reading: MatrixOptions,
    file: DataFile,
    clusters: Annotated[
        str, Option("--clusters", "-k", metavar="K", help="How many clusters, or auto.")
    ] = "8",
    param: Parameters = None,
    device: Device = None,
    output: Output = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """\b
    Example:
      lrcore cluster points.csv -k 3 -o clusters.csv --plot clusters.png
    """
    model = lrcore.SpectralClustering()
    configure(
        [model], param, device, n_clusters=int(clusters) if clusters.isdecimal() else clusters
    )
    _check_outputs(file, output, plot)
    matrix = reading.read(file)
    found = with_progress(model.fit_predict, model, matrix.values)
    figure = _draw(_flattened(matrix.values), found) if plot else None
    _emit(matrix, found[:, None], ["cluster"], output, json)
    _save(figure, plot)


@with_reading_options
def complete(
    reading: MatrixOptions,
    file: DataFile,
    param: Parameters = None,
    device: Device = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """The output keeps the file's orientation, its names and its known cells. OUT may also be .npy.

    Columns of text whose values repeat are categories, and are filled too.

    \b
    Examples:
      lrcore complete survey.csv -o filled.csv
      lrcore complete genes.tsv --transpose --missing '?' -o filled.tsv
    """
    model = lrcore.MatrixCompletion()
    configure([model], param, device)
    transpose, reading.transpose = reading.transpose, False
    _check_outputs(file, output, None)
    is_table = not (transpose or (output and output.suffix.lower() == ".npy"))
    if is_table and (table := _table_with_categories(reading, file)) is not None:
        return _complete_table(model, table, output, json)
    matrix = reading.read(file)
    samples = matrix.values.T if transpose else matrix.values
    filled = with_progress(model.fit_transform, model, samples)
    _emit(matrix, filled.T if transpose else filled, matrix.column_names, output, json)


def _table_with_categories(reading: MatrixOptions, file: Path) -> "Samples | None":
    """The file's columns if it is a table with categories; None if it is a plain matrix."""
    from ..data.tables.cells import is_number
    from ..io.readers.samples import read_samples

    given = reading.given()
    if given.keys() & {"index", "label", "n_features", "zero_based"}:
        return None
    given.pop("transpose", None)
    try:
        samples = read_samples(file, {}, with_stored=True, **given)
    except ValueError:
        return None  # another format, or a mistake that the matrix reader names
    levels = _levels(samples.features)
    # Numbers among the words mean a damaged column of numbers, or the pairs of a LIBSVM file.
    if any(is_number(str(word).partition(":")[0]) for some in levels.values() for word in some):
        return None
    return samples if len(levels) > len(_name_columns(samples.features)) else None


def _levels(table: "pa.Table") -> dict[str, list[object]]:
    """The distinct values of each column of text, categories, or flags with gaps."""
    import pyarrow as pa

    from ..data.columns import is_text

    return {
        name: column.drop_null().unique().to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
        if is_text(column.type)
        or pa.types.is_dictionary(column.type)
        or (column.type == pa.bool_() and column.null_count)
    }


def _name_columns(table: "pa.Table") -> list[str]:
    """Text that mostly differs from row to row, such as ids, is passed through."""
    levels = _levels(table)
    return [name for name in levels if 2 * len(levels[name]) > len(table[name].drop_null())]


def _complete_table(
    model: "MatrixCompletion", samples: "Samples", output: Path | None, as_json: bool
) -> None:
    from ..data.roles import is_row_number
    from .output import emit

    table, names = samples.features, samples.features.column_names
    passed = _name_columns(table)
    filled = with_progress(model.fit_transform, model, table.drop_columns(passed))
    columns = [("id" if is_row_number(name) else name, own) for name, own in samples.named.values()]
    columns += [(name, (table if name in passed else filled)[name]) for name in names]
    emit(columns, output, as_json, header=names != list(map(str, range(len(names)))))


def _check_outputs(file: Path, output: Path | None, plot: Path | None) -> None:
    from .output import TABLES, check_output

    check_output(output, [file], (*TABLES, ".npy"))
    check_output(plot, [file, output], (".png", ".svg", ".pdf"))
    if plot:
        lrcore.plot.require_matplotlib()  # fails now, not after the fit, if matplotlib is missing


def _emit(
    matrix: "NamedMatrix",
    values: "np.ndarray",
    names: list[str] | None,
    output: Path | None,
    as_json: bool,
) -> None:
    import numpy as np

    from ..io.output import atomic_output
    from .output import emit, report_output

    if output and output.suffix.lower() == ".npy":
        with atomic_output(output) as temporary, temporary.open("wb") as file:
            np.save(file, values)
        return report_output(output, len(values), as_json)
    named = [(matrix.index_name or "id", matrix.row_names), (matrix.label_name, matrix.labels)]
    headings = names or [f"column_{at + 1}" for at in range(values.shape[1])]
    columns = [(name, column) for name, column in named if column is not None]
    emit(
        [*columns, *zip(headings, values.T, strict=True)], output, as_json, header=names is not None
    )


def _flattened(values: "Matrix") -> "np.ndarray":
    """Two columns to draw: the data's own, or else its principal components."""
    from sklearn.decomposition import PCA

    if values.shape[1] > 2:
        return PCA(2, random_state=0).fit_transform(values)
    return values.toarray() if hasattr(values, "toarray") else values


def _draw(points: "np.ndarray", labels: "np.ndarray | None") -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    lrcore.plot.embedding(points, labels, ax=figure.subplots())
    return figure


def _save(figure: "Figure | None", path: Path | None) -> None:
    from ..io.output import atomic_output

    if figure and path:
        with atomic_output(path) as temporary:
            figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=150)
