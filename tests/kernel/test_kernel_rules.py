"""Each kernel rule's documented examples, other members of its kind, and correct kernels that look like them."""

import os
import re
import subprocess

import pytest
from support import PROGRAMS, environment_for

from clinic.findings.rules import RULES
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Dialect, Unit
from clinic.kernel.rules.hazards.table import HAZARDS

pytestmark = pytest.mark.quick

WITH_EXAMPLES = [rule for rule in RULES.values() if rule.is_kernel_rule and rule.documentation.bad]


def options_of(source):
    return "".join(re.findall(r"// options: (.*)", source))


@pytest.fixture(scope="module")
def flaws():
    front_end = FrontEnd()
    yield lambda source: front_end.flaws(Unit(source.encode(), options_of(source), "/", Dialect()), frozenset(RULES))
    front_end.close()


@pytest.mark.parametrize("rule", WITH_EXAMPLES, ids=lambda rule: rule.name)
def test_documented_examples(flaws, rule):
    found = flaws(rule.documentation.bad)
    assert {flaw.rule for flaw in found} - {"dimension-out-of-range"} <= {rule.name}, found
    assert rule.name in {flaw.rule for flaw in found}
    assert flaws(rule.documentation.good) == []


def test_only_one_kernel_rule_lacks_examples():
    assert [rule.name for rule in RULES.values() if rule.is_kernel_rule and rule not in WITH_EXAMPLES] == [
        "not-checked"
    ]


def cases():
    """In `programs/kernels/`, a line of dashes starts a case, and `// rule` marks each line that must be reported."""
    for file in sorted((PROGRAMS / "kernels").glob("*.txt")):
        _, *parts = re.split(r"^--- (.*)\n", file.read_text(), flags=re.MULTILINE)
        for name, source in zip(parts[::2], parts[1::2], strict=True):
            yield pytest.param(source, id=f"{file.stem}: {name}")


@pytest.mark.parametrize("source", list(cases()))
def test_marked_lines_and_no_others_are_reported(flaws, source):
    lines = enumerate(source.splitlines(), 1)
    expected = {(number, name) for number, line in lines for name in re.findall(r"// ([a-z-]+)(?= //|$)", line)}
    found = flaws(source)
    assert {(source.count("\n", 0, flaw.span.start) + 1, flaw.rule) for flaw in found} == expected, found


@pytest.mark.parametrize("name", [name for name, entry in HAZARDS.items() if "fails_on" in entry])
def test_a_hazard_is_real_and_so_is_its_workaround(bench, name):
    code = """
        size_t size;
        cl_program built = program_from(argv[1]);
        clBuildProgram(built, 0, NULL, argv[2], NULL, NULL);
        EXPECT(clCreateKernel(built, "k", &err));
        clGetProgramInfo(built, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    """
    entry, program = HAZARDS[name], bench.program(code)
    environment = environment_for(entry["fails_on"]) | {"POCL_KERNEL_CACHE": "0", "POCL_CACHE_DIR": os.getcwd()}

    def status(source):
        command = [program, source, options_of(source)]
        return subprocess.run(command, env=environment, capture_output=True, check=False).returncode

    assert status(entry["bad"]) < 0
    assert status(entry["good"]) == 0
