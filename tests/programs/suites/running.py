import numpy as np
import pyopencl as cl
import pytest


def launch(device, length, **options):
    buffer = device.buffer(np.ones(length, np.float32))
    return device.scale(device.queue, (16,), None, buffer, np.float32(2), **options)


@pytest.mark.parametrize("round", [1, 2])
def test_past_the_end(device, round):
    launch(device, 15).wait()


def test_not_waited_for(device):
    launch(device, 14)


def test_correct(device):
    launch(device, 16).wait()


@pytest.fixture(scope="module")
def gate(device):
    return cl.UserEvent(device.context)


def test_held_back(device, gate):
    launch(device, 13, wait_for=[gate])


def test_that_lets_it_run(device, gate):
    gate.set_status(cl.command_execution_status.COMPLETE)
    device.queue.finish()
