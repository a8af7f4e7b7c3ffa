import pytest
from support import DRIVERS, Bench, environment_for


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Builds and runs programs on PoCL, in an empty folder that is also the working directory."""
    monkeypatch.chdir(tmp_path)
    return Bench(tmp_path, environment_for("pocl"))


@pytest.fixture(params=["pocl", "intel-cpu", "rusticl"])
def any_bench(request, bench):
    assert request.param in DRIVERS
    return bench.on(request.param)
