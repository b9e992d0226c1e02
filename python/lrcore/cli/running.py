"""Runs one command, and turns whatever goes wrong into one line and an exit code."""

import inspect
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence

import typer

from .options import FLAGS
from .terminal import printable


def run(command: Callable[..., None], summary: str, arguments: Sequence[str]) -> int:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    details = inspect.getdoc(command)
    settings = {"help_option_names": ["-h", "--help"]}
    app.command(help=f"{summary}\n\n{details}", context_settings=settings)(command)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            parser = typer.main.get_command(app)
            code = parser.main(
                list(arguments),
                f"lrcore {command.__name__}",
                standalone_mode=False,
                windows_expand_args=False,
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


def _report(kind: str, message: object) -> None:
    """One line, in which a hint such as `sep=` becomes its flag."""
    line = str(message).strip().partition("\n")[0]
    hint = r"""(?<=[ ])([a-z_]+)=(False|True|"[a-z]+"|)"""
    line = re.sub(hint, _as_flag, line)
    print(f"lrcore: {kind}: {printable(line)}", file=sys.stderr)


def _as_flag(found: re.Match[str]) -> str:
    flag = FLAGS.get(found[0])
    has_value = found[0].endswith("=") and re.match(r"['\d-]", found.string[found.end() :])
    return flag + " " * bool(has_value) if flag else found[0]


def _show_warning(message: object, *_: object, **__: object) -> None:
    _report("warning", message)
