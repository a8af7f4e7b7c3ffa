"""Which rules stand behind each error code that the spec gives a function, and why some codes have none."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import clinic.host.rules  # noqa: F401  (it registers the checks)
from clinic.api.failures import FAILURES
from clinic.api.functions import BY_NAME
from clinic.host.problem import checks_for

# A pattern for the function and the code, and the reason.
_LEFT = {
    r"\w+ CL_INVALID_(DX9|D3D1).*": "Direct3D exists only on Windows, and `clinic run` only on Linux.",
    "clCreateBuffer CL_INVALID_(PROPERTY|DEVICE|OPERATION)|clCreateImage CL_INVALID_(PROPERTY|DEVICE)": (
        "It takes a property list, and this function has none: the spec shares its codes with `…WithProperties`."
    ),
    r"\w+ CL_MAP_FAILURE": "Only the driver knows whether it has room to map the region.",
    "clEnqueueNativeKernel CL_OUT_OF_RESOURCES": "Only the driver knows what a native kernel takes.",
}


class Pair(NamedTuple):
    function: str
    code: str
    before: list[str]  # the rules that find it before the driver is called
    after: list[str]  # those that find the reason once the driver has refused
    reason: str | None  # why it is left to the driver


def pairs() -> Iterator[Pair]:
    for name, codes in FAILURES.items():
        function = BY_NAME[name]
        for code in codes:
            before, after = (
                [check.rule.name for check in checks_for(function, after=after) if code in check.codes(function)]
                for after in (False, True)
            )
            reason = next((why for pattern, why in _LEFT.items() if re.fullmatch(pattern, f"{name} {code}")), None)
            yield Pair(name, code, before, after, reason)
