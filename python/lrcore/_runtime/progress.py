"""What a solver tells its caller: progress, and that it stopped short."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from operator import length_hint
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
_PACKAGE = str(Path(__file__).parents[1])


def progress(steps: Iterable[T], description: str, verbose: bool | int) -> Iterator[T]:
    """Yield `steps`; if `verbose`, with a bar on standard error, which a notebook shows too."""
    if not verbose:
        yield from steps
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    console = Console(stderr=True)
    if console.is_jupyter:  # Rich's own way there shows nothing unless ipywidgets is installed
        console = Console(stderr=True, force_jupyter=False, force_terminal=True, width=80)
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task, done = bar.add_task(description, total=length_hint(steps) or None), 0
        try:
            for step in steps:
                done += 1
                yield step
                bar.advance(task)
        finally:  # a solver that converges early has finished, too
            bar.update(task, total=done, completed=done)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the caller's own code that called lrcore."""
    frames = []
    frame = inspect.currentframe()
    while frame:
        file = frame.f_code.co_filename
        # scikit-learn wraps our transform methods, so its wrapper is not the caller either.
        frames.append(file.startswith(_PACKAGE) or file.endswith("_set_output.py"))
        frame = frame.f_back
    outermost = max(depth for depth, ours in enumerate(frames) if ours)
    warnings.warn(message, category, stacklevel=outermost + 2)


def warn_unconverged(solver: str, max_iter: int) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warn(
        f"{solver} did not converge in {max_iter} iterations; raise max_iter or tol",
        ConvergenceWarning,
    )
