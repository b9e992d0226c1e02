"""Tables for a notebook. Whatever is in a cell stays text."""

from collections.abc import Iterable, Mapping
from html import escape

# As many rows as pandas shows of a long table.
SHOWN_ROWS = 10


def _cell(value: object) -> str:
    return escape(f"{value:.4g}" if isinstance(value, float) else str(value))


def html_table(caption: str, columns: Mapping[str, Iterable[object]], is_cut: bool = False) -> str:
    """The columns as HTML, with a last row of dots if `is_cut`."""
    rows = [*zip(*columns.values(), strict=True), *[["…"] * len(columns)] * is_cut]
    head = "".join(f"<th>{escape(name)}</th>" for name in columns)
    body = "".join(f"<tr>{''.join(f'<td>{_cell(one)}</td>' for one in row)}</tr>" for row in rows)
    # These classes keep MathJax from reading dollar signs as formulas.
    return (
        f'<table class="dataframe tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}'
        f"</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )
