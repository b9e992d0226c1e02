"""Every public class, function and method says what it takes and what it returns."""

import inspect

import pytest
from numpydoc.docscrape import NumpyDocString

import lrcore

MODULES = (lrcore, lrcore.datasets, lrcore.metrics, lrcore.model_selection, lrcore.plot)
# Users get these from lrcore, and never build one.
RESULTS = {"Recommendations"}


def is_ours(value):
    return inspect.unwrap(value).__module__.startswith("lrcore")


def public_callables():
    for module in MODULES:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value) and issubclass(value, Exception):
                continue
            if callable(value) and name not in RESULTS:
                yield name, value
            for method, routine in inspect.getmembers(value, inspect.isroutine):
                if inspect.isclass(value) and not method.startswith("_"):
                    routine = getattr(routine, "__func__", routine)
                    if inspect.isfunction(routine) and is_ours(routine):
                        yield f"{name}.{method}", routine


CALLABLES = dict(public_callables())


@pytest.mark.parametrize("name", CALLABLES)
def test_parameters_and_result_are_described(name):
    value = CALLABLES[name]
    text, signature = inspect.getdoc(value), inspect.signature(value)
    assert text and not any(line.strip().startswith("$") for line in text.splitlines())
    sections = NumpyDocString(text)
    described = {
        word.strip(" *\\")
        for parameter in sections["Parameters"]
        if parameter.desc
        for word in parameter.name.split(",")
    }
    assert described == signature.parameters.keys() - {"self", "cls"}
    if not inspect.isclass(value) and signature.return_annotation not in (None, "None"):
        assert sections["Returns"] or sections["Yields"]
