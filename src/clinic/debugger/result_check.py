"""Checks that logging a work-item has not changed what a launch computes."""

import numpy as np

from clinic.launch.differences import KINDS, arrays_of, differing_scalars, sample_at
from clinic.launch.model import LaunchResult
from clinic.replayer.model import PreparedLaunch


def changed_result(launch: PreparedLaunch, logged: LaunchResult, plain: LaunchResult) -> str:
    """Returns a clause about the first number that the logged kernel has written and the plain one leaves otherwise.

    The logged kernel may leave out the other work-groups, so what it has not written does not count.
    """
    for array in arrays_of(launch.spec, launch.types):
        before, ours, theirs = (
            launch.spec.storages[array.storage].content,
            *(x.contents[array.storage] for x in (logged, plain)),
        )
        for written in differing_scalars(array, before, ours) if before is not None else ():
            start, size = int(written.offsets[0]), array.element.size
            start -= (start - array.start) % size
            part = array._replace(start=start, end=min(int(written.offsets[-1]) + size, array.end))
            for found in differing_scalars(part, ours, theirs):
                changed = np.intersect1d(found.offsets[found.kinds <= KINDS.index("zero-sign")], written.offsets)
                if changed.size:
                    scalar = sample_at(array, int(changed[0]), "value", ours, theirs)
                    return f"`{scalar.name}` is {scalar.shown[0]} with it, and {scalar.shown[1]} without"
    return ""
