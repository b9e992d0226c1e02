"""Text that several docstrings share, in numpydoc's form."""

import inspect
import re
import textwrap

SHARED_TEXT = {
    "X": """
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            One row per sample.
        """,
    "device": """
        device : str, default "cpu"
            Where to compute: "cpu" is the compiled core, "cuda" or "cuda:1" a GPU through PyTorch,
            and "torch:cpu" the GPU's code on PyTorch's CPU device.
        """,
    "n_jobs": """
        n_jobs : int, optional
            Threads; by default every usable core.
        """,
    "verbose": """
        verbose : bool, default False
            Whether to show progress.
        """,
    "no_y": """
        y : None
            Ignored. Pipelines pass it.
        """,
    "returns_self": """
        Returns
        -------
        self
            The model itself.
        """,
}


def expanded(docstring: str | None, shared: dict[str, str]) -> str | None:
    """The docstring, with each line `$name` replaced by `shared[name]` at the same depth."""

    def entry(line: re.Match[str]) -> str:
        depth, name = line.groups()
        return textwrap.indent(inspect.cleandoc(shared[name]), depth) if name in shared else line[0]

    if not docstring or "$" not in docstring:
        return docstring
    return re.sub(r"^( *)\$(\w+)$", entry, docstring, flags=re.MULTILINE)
