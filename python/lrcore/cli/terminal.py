"""Text and JSON for standard output. Nothing from a user's file is taken as markup."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

# Control characters, and the marks that reorder a line.
CONTROLS = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


def printable(text: str) -> str:
    """The text with its control characters spelt out."""
    return re.sub(CONTROLS, lambda found: ascii(found[0])[1:-1], text)


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}" if 1e-3 <= abs(value) < 1e6 or not value else f"{value:.3e}"
    return printable(str(value))


def print_table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. Lines are never wrapped or cut, so every figure can be copied whole."""
    from rich.cells import cell_len

    rows = list(rows)
    lines = [[_cell(value) for value in row] for row in (names, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    is_text = [any(isinstance(row[at], str) for row in rows) for at in range(len(names))]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = zip(line, gaps, is_text, strict=True)
        print("  ".join(cell + gap if left else gap + cell for cell, gap, left in cells).rstrip())


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: object) -> None:
    """Strict JSON, with null for NaN."""
    print(json.dumps(_plain(value), indent=2, default=repr))


def print_facts(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(facts)
    width = max(map(len, facts))
    for name, value in _plain(facts).items():
        if isinstance(value, dict):
            value = ", ".join(f"{key}={part!r:.40}" for key, part in value.items())
        print(f"{name:{width}}  {_cell(value)}")
