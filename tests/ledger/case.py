"""A change to a valid call, which must make its function fail with one code, and draw one rule."""

import re
from typing import NamedTuple

from clinic.api.failures import FAILURES
from clinic.api.functions import BY_NAME
from ledger.calls import statement
from ledger.scenes import INTEL, LESSER, POCL, Scene


class Case(NamedTuple):
    function: str
    code: str
    rule: str
    scene: Scene
    statement: str
    words: str  # of the message


CASES = []
_ONLY_ON_INTEL = ".*(Suggested|Pipe|SubGroup|Specialization|DefaultDevice).*"


def case(functions, code, rule, words="", *, on=None, first="", refused=False, **changes):
    """For each function that matches, has the code and takes all that `changes` names.

    With `refused`, the stand-in gives the code in the driver's place, for a rule that waits for the driver's word.
    """
    code = f"CL_{'INVALID_' * code.islower()}{code.upper()}"
    names = [
        name
        for name, codes in FAILURES.items()
        if re.fullmatch(functions, name) and code in codes and changes.keys() <= BY_NAME[name].by_name.keys()
    ]
    assert names, (functions, code, rule)
    for name in names:
        scene = on or (LESSER if refused else INTEL if re.fullmatch(_ONLY_ON_INTEL, name) else POCL)
        refusal = f"REFUSE({name}, {code});" * refused
        CASES.append(
            Case(name, code, rule, scene, f"{' '.join(first.split())} {refusal} {statement(name, **changes)}", words)
        )
