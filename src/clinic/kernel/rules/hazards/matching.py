"""Finds the known bugs of one driver that may explain a kernel's wrong result."""

from clinic import catalogue
from clinic.kernel.clang.tree import Tree, reached_from
from clinic.kernel.model import DriverVersion, HazardMatch
from clinic.kernel.rules.hazards.table import COMMON_FINDERS, RULE_FINDERS, WRONG_RESULTS, failure_of, versions_of

catalogue.load(catalogue.KERNEL)


def matches(tree: Tree, kernel: str, driver: DriverVersion) -> list[HazardMatch]:
    """Returns the constructs in a kernel and its helpers for which this driver is known to give wrong results."""
    reached = {each.node for each in reached_from([each for each in tree.kernels if each.name == kernel])}
    found: list[HazardMatch] = []
    for name, entry in WRONG_RESULTS.items():
        affected = [each for each in entry["drivers"] if driver.is_among(versions_of(each))]
        for finders in (RULE_FINDERS, COMMON_FINDERS) if affected else ():
            texts = entry["what"], failure_of(affected[0]), entry["workaround"], entry["source"]
            symptoms = entry.get("operands", ""), entry.get("lane")
            nodes = finders[name](tree) if name in finders else ()
            spans = dict.fromkeys(node.span for node in nodes if not reached.isdisjoint(node.ancestors()))
            found += (HazardMatch(name, span, finders is COMMON_FINDERS, *texts, *symptoms) for span in spans)
    return found
