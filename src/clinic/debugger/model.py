"""What one work-item did, as plain data: its steps, and its variables at a step."""

from typing import Literal, NamedTuple

StepKind = Literal[
    "start",  # of the kernel; `Step.inputs` has the arguments
    "assignment",  # also an initialiser, `vstore…`, `write_image…`, and what `sincos` and the like store
    "branch",  # a condition of `if` or `switch`, or that of a loop when it ends the loop
    "round",  # a loop's body starts
    "jump",  # a `break` out of a loop, or a `goto`
    "call",  # of a helper, in the caller's frame; `Step.inputs` has the arguments
    "return",  # in the frame that ends
    "barrier",
    "atomic",  # `Step.value` is what the function returned
    "copy",  # `async_work_group_copy` and the like
]
# JSON has no infinity and no NaN, so those are text, as pointers are. None is a value that is unset or not known.
Data = int | float | str | None | list["Data"] | dict[str, "Data"]


class Value(NamedTuple):
    type: str
    text: str  # such as `1.5`, `(1, 2)`, `{x = 1, y = unset}` or `in + 4`; `?` if the log does not show it
    data: Data = None
    members: tuple["Named", ...] = ()  # a vector's lanes (`x`, `s4`), a struct's members, an array's elements (`[2]`)


class Named(NamedTuple):
    """A variable, a member, an argument or an element of shared memory, with its value."""

    name: str
    value: Value


class Place(NamedTuple):
    """A position in the user's file, or else in the source as it was built."""

    file: str  # as reports show it: relative to the working directory if it is below that
    line: int
    column: int  # from 1; 0 if it is not known
    text: str  # that line of the kernel, as it was built
    source: str | None = None  # the whole text that `line` counts in, if `file` is no file of this machine
    offset: int = 0  # of the position in `text`


class Round(NamedTuple):
    """One round of a loop."""

    run: int  # tells this run of the loop from all other runs of all loops
    number: int  # from 1
    place: Place  # of the loop's condition
    is_counted: bool = True  # if not, the loop started in a part of the log that was skipped, and `number` is too low


class Call(NamedTuple):
    """A function that is running."""

    function: str
    place: Place  # where it is at present
    position: int  # the same in the expansion's text


class Step(NamedTuple):
    kind: StepKind
    place: Place
    function: str
    name: str = ""  # the resolved target, such as `tile[5]`; a condition's text; or the function that is called
    written: str = ""  # an assignment's target as it is written, such as `tile[lane]`, with macros expanded
    value: Value | None = None
    inputs: tuple[Named, ...] = ()  # the arguments of a call; otherwise the shared memory that was loaded for the step
    remarks: tuple[str, ...] = ()  # a clause for each undefined thing that was done for the step
    callers: tuple[Call, ...] = ()  # the kernel first, so their number is the depth
    rounds: tuple[Round, ...] = ()  # of the loops around it, the outermost first, with those of the callers


class Frame(NamedTuple):
    function: str
    place: Place
    variables: tuple[Named, ...]  # the parameters and the private variables in scope, in the order of declaration


class Snapshot(NamedTuple):
    """The state of a work-item at a step."""

    frames: tuple[Frame, ...]  # the innermost first
    # The elements that it has loaded or stored in this window, each as it last saw it. `constant` counts as global.
    global_memory: tuple[Named, ...]
    local_memory: tuple[Named, ...]
