"""Sphinx's settings. `sphinx-build -W docs build/site` builds the manual as a site."""

import re

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

import lrcore

project = html_title = "lrcore"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_templates"]
templates_path = ["_templates"]
html_theme = "furo"
html_show_copyright = html_copy_source = smartquotes = False

# Headings get the anchors that GitHub gives them, so one link works in both places.
myst_heading_anchors = 4

# In a docstring, `name` is a link if lrcore has such a name, and code otherwise.
default_role = "py:obj"
autosummary_ignore_module_all = False
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}
numpydoc_show_class_members = False
# Docstrings inherited from scikit-learn refer to its own guide.
suppress_warnings = ["ref.ref"]
toc_object_entries_show_parents = "hide"

_MODULES = (lrcore, lrcore.datasets, lrcore.metrics, lrcore.model_selection, lrcore.plot)
# What scikit-learn and Python add to every class, and document themselves.
_FOREIGN = {"get_metadata_routing", "set_output", "add_note", "with_traceback"}
# Docstrings write rank_ and |w| as plain text, which reStructuredText would take for markup.
_CODE_OR_MARKUP = re.compile(r"(^\s*(?:>>>|\.\.).*|`+[^`]*`+_?|\*\*.*?\*\*)|((?<=\w)_\b|\|)")
_AFTER_NUMPYDOC = 600


def _escape(app: Sphinx, *arguments: list[str]) -> None:
    lines = arguments[-1]
    lines[:] = [_CODE_OR_MARKUP.sub(lambda at: at[1] or "\\" + at[2], line) for line in lines]


def _skip_foreign(app: Sphinx, what: str, name: str, *_: object) -> bool | None:
    return True if name in _FOREIGN or name.endswith("_request") else None


def _require_public_names(app: Sphinx, env: BuildEnvironment) -> None:
    for module in _MODULES:
        for name in module.__all__:
            path = f"{module.__name__}.{name}"
            if callable(getattr(module, name)) and path not in env.domains["py"].objects:
                logging.getLogger(__name__).warning("%s is missing from docs/reference.rst", path)


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _escape, _AFTER_NUMPYDOC)
    app.connect("autodoc-skip-member", _skip_foreign)
    app.connect("env-check-consistency", _require_public_names)
