"""What is remembered of the host memory that a process's first calls from each place were given."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from clinic.host.call import Call, Site
from clinic.host.surroundings import Data, Room


class Loan(NamedTuple):
    """Memory that a command has been given without blocking, or that a memory object lives in."""

    lender: Call
    address: int
    room: Room
    content: bytes  # its start, if the command reads it
    outermost: int  # the top of the stack that it lies on


class Sights:
    def __init__(self) -> None:
        self.counts: Counter[Site] = Counter()
        self.contents: list[Data] = []  # the guard knows each by one more than its index
        self.loans: list[Loan] = []  # to commands that may be running
        self.homes: dict[int, Loan] = {}  # of memory objects on the stack, by the sequence number of their making
        self.fills: set[tuple[int, int]] = set()  # the start and the end of what the driver may write
        self.misfits: dict[Hashable, list[tuple[Site, str]]] = {}  # the places of each finding on a type
        # By a kernel's digest and an index: a buffer's id, and where it was set.
        self.givings: dict[tuple[int, int], tuple[int, Site]] = {}
        self.views: dict[Site, tuple[int, bytes]] = {}  # the sequence number and the start of a first map for reading
        self.broken: set[Site] = set()  # where a loan was made that has been reported

    def start_afresh(self) -> None:
        self.loans = [loan for loan in self.loans if loan.lender.site not in self.broken]
        self.counts.clear()
        self.misfits.clear()
        self.views.clear()
        self.broken.clear()
