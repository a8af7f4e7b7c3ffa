"""Pairs of accesses by which work-items pass data to each other with no barrier, or the wrong one, between them.

A pair is reported only if the indices show that one work-item touches an element that another one wrote or read.
Where that cannot be told, as with two regions of one array, nothing is said.
"""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from clinic.kernel.forms import ONE, Atom, Form, Forms, Nature, Place
from clinic.kernel.tree import Function, K, Node, Tree, loop_parts

FENCES = {"local": 1, "global": 2}  # CLK_LOCAL_MEM_FENCE, CLK_GLOBAL_MEM_FENCE
_ALL_FENCES = 3
_BARRIERS = {"barrier", "work_group_barrier"}
_MEETINGS = ("barrier", "work_group_", "sub_group_barrier", "wait_group")
_NEIGHBOURS = 8  # a further element may be a second one of the work-item's own
_JUMPS = (K.RETURN, K.BREAK, K.CONTINUE, K.GOTO, K.CASE, K.DEFAULT, K.LABEL)
_MOST_PENDING = 64
_VARYING: tuple[Nature, ...] = ("id", "shuffled", "stride")


class Access(NamedTuple):
    node: Node
    place: Place
    is_write: bool
    is_atomic: bool
    guards: tuple[tuple[Node, bool], ...]  # the conditions around it that depend on an id, and which way they went
    fixed: frozenset[tuple[Atom, int]]  # ids that those pin down, as `id == 0` does
    crossed: Node | None = None  # a barrier since, which did not order this memory
    is_from_last_round: bool = False

    @property
    def space(self) -> str:
        return self.place.base.type.inner_space


class Race(NamedTuple):
    first: Access
    second: Access


def _is_others(owned: Form, other: Form, bounds: list[Form]) -> bool | None:
    """Whether `other` is an element that another work-item has as `owned`. None if they may not meet at all.

    `bounds` are what the id is compared with around `other`: a reduction reads `a[id + n]` under `id < n`.
    """
    difference = other.plus(owned, -1)
    if not difference:
        return False
    if owned.part("unknown", "loaded") or other.part("unknown") or not owned.part("id"):
        return None
    rest = difference.plus(difference.part(*_VARYING, "loaded", "counter"), -1)
    is_near = rest.number is not None and abs(rest.number) <= _NEIGHBOURS * max(map(abs, owned.part("id").values()))
    if other.part("id") == owned.part("id"):
        steps = list(owned.part("id").values())
        if difference.number is not None:  # `a[id + 1]`, unless each has several elements in a row, as with `2 * id`
            return (is_near and any(difference[ONE] % step == 0 for step in steps) and _is_plain(owned)) or None
        return (difference in bounds and bool(difference.part("counter"))) or None
    if owned.part("shuffled") or len(owned.part("id")) != len(other.part("id")) > 0:
        return None
    is_mirrored = any(factor < 0 for factor in other.part("id").values())
    return is_near or is_mirrored or None


def _is_plain(form: Form) -> bool:
    return any(len(term) == 1 for term in form.part("id"))


def _meets(owner: Access, other: Access, bounds: list[Form]) -> bool:
    """Whether `other` touches what another work-item touched in `owner`."""
    pairs = list(zip(owner.place.indices, other.place.indices, strict=False))
    if owner.fixed:  # one work-item does it for all
        fixed = [(_fix(a, owner.fixed), b) for a, b in pairs]
        is_same = all(a == b or (a.part("counter") and not b.part("unknown", "uniform")) for a, b in fixed)
        return is_same and not other.fixed and not set(owner.guards) & set(other.guards) and _is_alone(owner)
    answers = [_is_others(a, b, bounds) for a, b in pairs]
    if other.fixed and all(_fix(a, other.fixed) == _fix(b, other.fixed) for a, b in pairs):
        return False
    return True in answers and None not in answers


def _is_alone(access: Access) -> bool:
    """With `if (x == 0) a[y] = …`, each row has its own writer, and whether a row has other work-items is unknown."""
    return not any(_fix(index, access.fixed).part(*_VARYING) for index in access.place.indices)


def _fix(form: Form, fixed: frozenset[tuple[Atom, int]]) -> Form:
    for atom, value in fixed:
        form = form.fixing(atom, value)
    return form


class _Walk:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.forms = Forms(function)
        self.pending: list[Access] = []
        self.written: set[object] = set()  # every element that a work-item writes itself
        self.guards: list[tuple[Node, bool]] = []
        self.fixed: frozenset[tuple[Atom, int]] = frozenset()
        self.races: dict[object, Race] = {}
        self.relevant = _relevant(function)
        self.places: dict[Node, Place | None] = {}

    def statement(self, node: Node) -> None:
        if node not in self.relevant:
            return
        kind = node.kind
        if kind in (K.IF, K.CONDITIONAL):
            self.branch(node)
        elif kind in (K.FOR, K.WHILE, K.DO):
            self.loop(node)
        elif kind == K.CALL:
            self.call(node)
        elif node.is_assignment:
            for child in node.children[1:]:
                self.statement(child)
            if node.operator != "=":
                self.access(node.children[0], is_write=False)
            self.access(node.children[0], is_write=True)
        elif kind in (K.SUBSCRIPT, K.MEMBER, K.NAME) or (kind == K.UNARY and node.operator == "*"):
            self.access(node, is_write=False)
        elif kind in _JUMPS:
            for child in node.children if kind == K.RETURN else ():
                self.statement(child)
            self.pending = []  # what follows is reached some other way
            for child in node.children if kind != K.RETURN else ():
                self.statement(child)
        elif kind not in (K.SIZEOF, K.BLOCK) and not (kind == K.UNARY and node.operator == "&"):
            for child in node.children:
                self.statement(child)

    def pins(self, condition: Node) -> Iterator[tuple[Atom, int]]:
        node = condition.bare
        if node.operator == "&&":
            yield from (pin for child in node.children for pin in self.pins(child))
        elif node.operator in ("==", "!"):
            sides = [self.forms.of(child) for child in node.children]
            difference = sides[0].plus(sides[1], -1) if sides[1:] else sides[0]
            atoms = [atom for term in difference for atom in term]
            if len(atoms) == 1 and atoms[0].nature == "id" and abs(factor := difference[frozenset(atoms)]) == 1:
                yield atoms[0], -difference.get(ONE, 0) * factor

    def branch(self, node: Node) -> None:
        condition, *arms = node.children
        self.statement(condition)
        if (known := condition.constant) is not None:
            for arm in arms[not known :][:1]:
                self.statement(arm)
            return
        varies = bool(self.forms.of(condition).part(*_VARYING, "unknown", "loaded"))
        before, fixed, outcomes = self.pending, self.fixed, []
        for arm in arms:
            self.pending = list(before)
            self.guards += [(condition, arm is arms[0])] * varies
            self.fixed = fixed | set(self.pins(condition) if arm is arms[0] else ())
            self.statement(arm)
            del self.guards[len(self.guards) - varies :]
            outcomes.append(self.pending)
        self.fixed = fixed
        # A barrier in either arm is taken to be where it is needed.
        staying = [outcome for outcome, arm in zip(outcomes, arms, strict=True) if not _ends_in_jump(arm)]
        kept = [access for access in before if all(_has(outcome, access) for outcome in staying)]
        self.pending = kept + [access for outcome in staying for access in outcome if not _has(before, access)]

    def loop(self, node: Node) -> None:
        start, condition, step, body = loop_parts(node)
        if start:
            self.statement(start)
        is_once = condition is not None and condition.constant == 0
        # Inner loops are walked twice for each walk of the outer one, so deep nests get only one.
        rounds = 1 if is_once or sum(each.kind in (K.FOR, K.WHILE, K.DO) for each in node.ancestors()) > 3 else 2
        for round_ in range(rounds):
            if round_:
                self.pending = [a._replace(is_from_last_round=node in a.node.ancestors()) for a in self.pending]
            for part in filter(None, (condition, body, step)):
                self.statement(part)
        self.pending = [access._replace(is_from_last_round=False) for access in self.pending]

    def call(self, node: Node) -> None:
        callee, arguments = self.function.calls.get(node, ""), node.arguments
        for argument in arguments:
            self.statement(argument)
        if isinstance(callee, Function):
            if any(name.startswith(_MEETINGS) for name in callee.builtins):
                self.pending = []
        elif callee in _BARRIERS:
            flags = arguments[0].constant
            fenced = _ALL_FENCES if flags is None else flags
            self.pending = [a._replace(crossed=node) for a in self.pending if not fenced & FENCES[a.space]]
        elif callee.endswith("fence"):  # with a barrier beside it, it orders that memory too
            fenced = arguments[0].constant or 0
            self.pending = [
                a for a in self.pending if not (fenced & FENCES[a.space] and (a.crossed or a.space == "global"))
            ]
        elif callee.startswith(_MEETINGS):
            self.pending = []
        elif callee.startswith("atom") and arguments and (place := self.forms.pointed(arguments[0])):
            self.note(Access(node, place, not callee.startswith("atomic_load"), True, tuple(self.guards), self.fixed))

    def access(self, node: Node, *, is_write: bool) -> None:
        target = node.bare
        while target.is_swizzle:
            target = target.children[0].bare
        part = target
        while part.kind in (K.SUBSCRIPT, K.MEMBER) and part.children:
            for index in part.children[1:]:
                self.statement(index)
            part = part.children[0].bare
        if target not in self.places:
            is_shared = target in self.relevant and target.type.space in FENCES and not target.type.is_array
            self.places[target] = self.forms.place(target) if is_shared else None
        if place := self.places[target]:
            self.note(Access(target, place, is_write, False, tuple(self.guards), self.fixed))

    def note(self, access: Access) -> None:
        if access.space not in FENCES:
            return
        element = (access.place.base, *(index.key for index in access.place.indices))
        for earlier in self.pending:
            if earlier.place.base is access.place.base and self.conflict(earlier, access, element):
                self.races.setdefault((access.place.base, earlier.crossed or earlier.node), Race(earlier, access))
        if access.is_write and not access.fixed:
            self.written.add(element)
        self.pending = [
            *(a for a in self.pending if a.node is not access.node or a.is_write != access.is_write),
            access,
        ]
        del self.pending[:-_MOST_PENDING]

    def conflict(self, first: Access, second: Access, element: object) -> bool:
        if (first.space == "global" and not first.crossed) or (first.is_atomic and second.is_atomic):
            return False
        if any((condition, not way) in second.guards for condition, way in first.guards):
            return False
        if first.is_atomic:  # all add to a counter, and it is read before they are done
            return first.is_write and not second.is_write and first.space == "local"
        if first.is_write and (second.is_atomic or not second.is_write):
            is_new_round = first.is_from_last_round or not first.guards
            tests = [node for guard, _ in second.guards for node in guard.walk() if node.operator in ("<", ">")]
            bounds = [self.forms.of(side) for test in tests for side in test.children] if is_new_round else []
            return element not in self.written and _meets(first, second, bounds)
        if not first.is_write and second.is_write and first.space == "local" and not first.crossed:
            # Under a condition on the id, those who write are often not those whose elements were read.
            own = (first.place.base, *(index.key for index in first.place.indices)) in self.written
            return bool(second.fixed or not second.guards) and not own and _meets(second, first, [])
        return False


def _relevant(function: Function) -> set[Node]:
    """The nodes at or above a barrier, a jump, or a name of memory that the group can write. The rest is arithmetic."""
    types = ((name, name.type) for name in function.index[K.NAME])
    marks = [name for name, t in types if t.inner_space in FENCES and not (t.is_pointer and t.inner.is_const)]
    marks += [node for kind in _JUMPS for node in function.index[kind]]
    for call, callee in function.calls.items():
        names = callee.builtins if isinstance(callee, Function) else [callee]
        marks += [call] * any(name.startswith(_MEETINGS) or name.endswith("fence") for name in names)
    found: set[Node] = set()
    for mark in marks:
        found.update(itertools.takewhile(lambda node: node not in found, itertools.chain([mark], mark.ancestors())))
    return found


def _has(accesses: list[Access], access: Access) -> bool:
    return any(each.node is access.node and each.is_write == access.is_write for each in accesses)


def _ends_in_jump(node: Node) -> bool:
    if node.kind == K.COMPOUND and node.children:
        return _ends_in_jump(node.children[-1])
    return node.kind in (K.RETURN, K.BREAK, K.CONTINUE, K.GOTO)


def _shares_memory(function: Function) -> bool:
    variables = (*function.parameters, *function.index[K.VARIABLE])
    return bool(_BARRIERS & set(function.calls.values())) or any(v.type.inner_space == "local" for v in variables)


@lru_cache(maxsize=1)  # two rules ask
def races(tree: Tree) -> list[Race]:
    found: list[Race] = []
    for function in tree.functions:
        has_ids = {"get_local_id", "get_global_id", "get_local_linear_id"} & set(function.calls.values())
        if function.body and has_ids and _shares_memory(function):
            walk = _Walk(function)
            walk.statement(function.body)
            found += walk.races.values()
    return found
