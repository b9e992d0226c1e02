import pytest
from hypothesis import HealthCheck, settings

from bench.data import MissingData

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except MissingData as missing:
        pytest.skip(str(missing))


pytest_runtest_setup = pytest_runtest_call
