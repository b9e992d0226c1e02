"""The `lrcore` command. Only the chosen command is imported, so that help is quick."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

# Each command's module and summary.
COMMANDS = {
    "demo": ("demo", "Run the main methods on sample data."),
    "evaluate": ("comparison", "Compare recommenders on held-out ratings."),
    "fit": ("recommenders", "Fit a model to ratings or to a table, and save it."),
    "predict": ("recommenders", "Predict a rating, a number or a label for each row of a file."),
    "recommend": ("lists", "List the best unseen items for users."),
    "similar": ("lists", "List the items most like others."),
    "update": ("saved", "Add new rows to a saved recommender."),
    "forget": ("saved", "Remove users or items from a saved recommender."),
    "export": ("saved", "Write a recommender's vectors for a vector database."),
    "embed": ("matrices", "Reduce each row of a table to a few coordinates."),
    "cluster": ("matrices", "Group a table's rows by spectral clustering."),
    "complete": ("matrices", "Fill in a table's empty cells."),
    "info": ("saved", "Describe a model, ratings or this installation."),
}
_HELP = """\
Usage: lrcore COMMAND [OPTIONS]

  Fast low-rank methods for ratings and feature matrices.

Commands:
{commands}

Examples:
  lrcore demo
  lrcore evaluate ratings.csv
  lrcore fit ratings.csv --model linear-ranker -o model.npz
  lrcore recommend model.npz --user 42 --titles movies.csv

`lrcore COMMAND --help` lists a command's options; `lrcore --version` prints the version."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, or 1 for an error, 2 for wrong usage, 130 if interrupted."""
    name, *options = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        lines = (f"  {name:11}{summary}" for name, (_, summary) in COMMANDS.items())
        print(_HELP.format(commands="\n".join(lines)))
        return 0
    if name == "--version":
        print("lrcore", import_module("importlib.metadata").version("lrcore"))
        return 0
    if name not in COMMANDS:
        print(f"lrcore: error: {name!r} is not one of {', '.join(COMMANDS)}.", file=sys.stderr)
        return 2
    from .running import run

    module, summary = COMMANDS[name]
    return run(getattr(import_module(f".{module}", __name__), name), summary, options)


def console() -> None:
    """The installed command. After Ctrl-C it does not wait for a library call that it has left."""
    code = main()
    if code == 130:
        sys.stdout.flush()
        os._exit(code)
    sys.exit(code)
