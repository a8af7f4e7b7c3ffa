"""Turns a candidate into a launch that can run, by giving its kernel's parameters the arguments of the same names."""

import math
from typing import NamedTuple

from clinic.findings.model import Finding
from clinic.findings.words import binary_size, counted
from clinic.instrument.expansion import Expansion
from clinic.kernel.analysis.argument_types import argument_types
from clinic.kernel.clang.tree import Tree
from clinic.kernel.model import Flaw
from clinic.kernel.parameters import TypeLayout
from clinic.kernel.reporting import Reporter
from clinic.kernel.source.edits import encoded
from clinic.kernel.source.inline_includes import InlinedSource
from clinic.kernel.source.sources import File
from clinic.launch.contents import portable
from clinic.launch.model import LaunchSpec, MemoryArgument, ProgramSpec, Storage, ValueArgument, argument_name
from clinic.miscompiles.model import Miscompile
from clinic.replayer.model import PreparedLaunch
from clinic.triager.reduce.pool import Candidate, Inputs, PoolWorker

REDUCED_FILE = "reduced.cl"


class _Parameter(NamedTuple):
    name: str
    layout: TypeLayout | None


def parameters_of(tree: Tree, kernel: str) -> list[_Parameter] | None:
    """Runs in the front end's process. Returns None if the source does not have the kernel."""
    function = next((each for each in tree.kernels if each.name == kernel), None)
    if not function or tree.has_errors:
        return None
    names = (argument_name(index, each.name) for index, each in enumerate(function.parameters))
    return list(map(_Parameter, names, argument_types(tree, kernel)))


def spec_of(candidate: Candidate) -> LaunchSpec:
    assert candidate.inputs
    return candidate.inputs.spec


def with_spec(candidate: Candidate, spec: LaunchSpec) -> Candidate:
    storages = (Storage(each.size, each.flags, each.content and portable(each.content)) for each in spec.storages)
    return candidate._replace(inputs=Inputs(spec._replace(storages=tuple(storages), program=None, state=None)))


def launch_size(spec: LaunchSpec) -> str:
    """Says how many work-items and how much memory a launch has."""
    items, memory = math.prod(spec.global_size), sum(each.size for each in spec.storages)
    return f"{counted(items, 'work-item')} with {binary_size(memory)} of data"


def with_only(spec: LaunchSpec, names: list[str]) -> LaunchSpec:
    """Returns the launch with these arguments, in this order, and without the storages that none of them reaches."""
    arguments = {name: spec.arguments[name] for name in names}
    used = list(dict.fromkeys(each.storage for each in arguments.values() if isinstance(each, MemoryArgument)))
    used = [each for each in used if each is not None]
    for name, argument in arguments.items():
        if isinstance(argument, MemoryArgument) and argument.storage is not None:
            arguments[name] = argument._replace(storage=used.index(argument.storage))
    return spec._replace(arguments=arguments, storages=tuple(spec.storages[each] for each in used if each is not None))


def prepared(worker: PoolWorker, candidate: Candidate, original: Miscompile) -> PreparedLaunch | None:
    """Returns None if the kernel is gone, or has a parameter for which there is no argument."""
    spec, source = spec_of(candidate), encoded(candidate.text)
    program = ProgramSpec(source, candidate.options, directory="/")
    unit = original.faulty.target.unit(source, candidate.options)
    parameters = worker.front_end.on_tree(parameters_of, Expansion.of_expanded(unit).unit, spec.kernel)
    if parameters is None:
        return None
    for name, layout in parameters:
        given = spec.arguments.get(name)
        if given is None or (isinstance(given, ValueArgument) and layout and layout.size != len(given.data)):
            return None
    spec = with_only(spec, [each.name for each in parameters])

    def finding(flaw: Flaw) -> Finding:
        return Reporter(source, InlinedSource(File(REDUCED_FILE, source)).locate).finding(flaw)

    recorded = original.launch.recorded._replace(spec=spec, result=None, location=None)
    types = tuple(each.layout for each in parameters)
    return PreparedLaunch(recorded, spec._replace(program=program), unit, types, finding)
