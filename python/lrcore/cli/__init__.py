"""The `lrcore` command. Commands import what they need when they run, so that help is quick."""

import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from . import demo, inspection, matrices, recommenders
from .options import FLAGS
from .terminal import printable

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in (
    demo.demo,
    inspection.evaluate,
    recommenders.fit,
    recommenders.predict,
    recommenders.recommend,
    recommenders.similar,
    matrices.embed,
    matrices.cluster,
    matrices.complete,
    inspection.info,
):
    app.command()(_command)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def _overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Fast low-rank methods for ratings and feature matrices.

    \b
    Examples:
      lrcore demo
      lrcore evaluate ratings.csv
      lrcore fit ratings.csv --model ease -o model.npz
      lrcore recommend model.npz --user 42 --titles movies.csv
    """
    if version:
        from importlib import metadata

        print("lrcore", metadata.version("lrcore"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def _report(kind: str, message: object) -> None:
    """One line, in which a hint such as `sep=` becomes its flag."""
    line = str(message).strip().partition("\n")[0]
    hint = r"""(?<=[ ])([a-z_]+)=(False|True|"popular"|)"""
    line = re.sub(hint, _as_flag, line)
    print(f"lrcore: {kind}: {printable(line)}", file=sys.stderr)


def _as_flag(found: re.Match[str]) -> str:
    flag = FLAGS.get(found[0])
    has_value = found.string[found.end() :].startswith("'")
    return flag + " " * has_value if flag else found[0]


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _report("warning", message)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, or 1 for an error, 2 for wrong usage, 130 if interrupted."""
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command = typer.main.get_command(app)
            code = command.main(
                arguments, "lrcore", standalone_mode=False, windows_expand_args=False
            )
            sys.stdout.flush()
            return code or 0
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _report("error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except (ValueError, TypeError, MemoryError, ImportError, NotImplementedError) as error:
        _report("error", str(error) or type(error).__name__)
    except Exception as error:
        # Typer does not export the base class of its usage errors.
        if not hasattr(error, "format_message"):
            raise
        _report("error", " ".join(error.format_message().split()) + " See --help.")
        return 2
    return 1
