import os
import signal

import pytest
from support import DRIVERS, Bench, environment_for

# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Builds and runs programs in an empty folder that is also the working directory: on PoCL, unless told."""
    monkeypatch.chdir(tmp_path)
    return Bench(tmp_path, environment_for(os.environ.get("CLINIC_TEST_DRIVER", "pocl")))


@pytest.fixture(params=["pocl", "intel-cpu", "rusticl"])
def any_bench(request, bench):
    assert request.param in DRIVERS
    return bench.on(request.param)
