"""What goes to a Dask worker, and what comes back. To the scheduler it is all bytes, so that needs no Clinic."""

import pickle
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from clinic.targets.drivers import Listing
from clinic.targets.model import Job


class Welcome(NamedTuple):
    session: str
    host_name: str
    system: str
    listings: list[Listing]
    environment: dict[str, str]  # only what enables a driver


class Order(NamedTuple):
    key: str  # of its own task
    lease: str | None  # of the task for whose life its process is kept; None to take any warm one
    places: Mapping[str, tuple[Listing, int]]  # the driver and the device, by each session that may get the order
    is_busy: bool
    timeout: float
    memory: int
    job: Job | None  # None asks for the devices
    patience: float | None  # for this job, in place of `timeout`


class Unusable(NamedTuple):
    """The members of a `Broken`."""

    problem: str
    help: str | None
    is_fault: bool


class Trouble(NamedTuple):
    """It is the worker's, and says nothing of the driver."""

    reason: str


def packed(value: object) -> bytes:
    return zlib.compress(pickle.dumps(value), 1)


def unpacked(data: bytes) -> Any:
    return pickle.loads(zlib.decompress(data))


class _Call:
    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._parts = function, arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._parts


def call(function: Callable[..., object], *arguments: object) -> bytes:
    """`pickle.loads` of this makes the call."""
    return pickle.dumps(_Call(function, *arguments))
