import contextlib
import multiprocessing
import subprocess
import sys
import unittest

import numpy as np
import pyopencl as cl
import pytest
from conftest import Device

RECURSIVE = """
int steps(int n) { return n < 2 ? 0 : 1 + steps(n / 2); }
kernel void count(global int *data) { data[0] = steps(data[0]); }
"""


def use_a_device():
    assert Device().scaled(np.ones(16, np.float32))[0] == 2


def test_a_fork_before_any_call():
    child = multiprocessing.get_context("fork").Process(target=use_a_device)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_correct(device):
    assert device.scaled(np.ones(16, np.float32))[0] == 2


@pytest.mark.parametrize("round", [1, 2])
def test_swallowed(device, round):
    device.give_a_double_quietly()


def test_raised(device):
    device.give_a_double()


def test_skipped_after_it(device):
    device.give_a_double_quietly()
    pytest.skip("too late")


@pytest.mark.parametrize("round", range(5))
def test_judged_later(device, round):
    device.scaled(np.ones(16, np.int32))


@pytest.mark.parametrize("round", [1, 2])
def test_in_a_kernel(device, round):
    cl.Program(device.context, RECURSIVE).build()


def test_a_probe(device):
    with contextlib.suppress(cl.Error):
        cl.Buffer(device.context, 0, 1 << 60)


def test_a_probe_that_fails_it(device):
    cl.Buffer(device.context, 0, 1 << 60)


@pytest.fixture
def bad_start(device):
    device.give_a_double_quietly()


@pytest.fixture
def bad_end(device):
    yield
    device.give_a_double_quietly()


def test_set_up(bad_start):
    pass


def test_torn_down(bad_end):
    pass


def start_a_child():
    subprocess.run([sys.executable, "-c", "import conftest; conftest.Device().give_a_double_quietly()"], check=True)


def test_child():
    start_a_child()


@pytest.mark.clinic(ignore=["argument-size"])
def test_on_purpose(device):
    with pytest.raises(cl.LogicError):
        device.give_a_double()
    start_a_child()


@pytest.mark.clinic(ignore="leak")
def test_another_purpose(device):
    device.give_a_double_quietly()


@pytest.mark.clinic(ignore=["argument-sise"])
def test_misspelt():
    pass


@pytest.mark.clinic("argument-size")
def test_without_a_keyword():
    pass


@pytest.mark.xfail(strict=True)
def test_expected(device):
    device.give_a_double_quietly()


@pytest.mark.xfail(raises=KeyError)
def test_expected_otherwise(device):
    device.give_a_double_quietly()


class TestOld(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def _device(self, device):
        self.device = device

    def test_unittest(self):
        self.device.give_a_double()


def test_correct_at_last(device):
    assert device.scaled(np.ones(16, np.float32))[0] == 2
