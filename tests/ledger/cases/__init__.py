"""All cases, in the order in which they run."""

from ledger.case import CASES

# isort: off
from ledger.cases import common, platforms, programs, memory

__all__ = ["CASES", "common", "memory", "platforms", "programs"]
