"""Hands out the references by which an editor asks for scopes, variables and their members."""

from collections.abc import Callable, Sequence
from typing import Any

from clinic.dap import arguments
from clinic.dap.evaluation import Evaluator
from clinic.dap.state import FrameState
from clinic.dap.syntax import ExpressionError, parse
from clinic.dap.work_item_functions import work_item_functions
from clinic.debugger.model import Named, Value
from clinic.errors import ClinicError

_Entry = tuple[str, Value, str]  # a name, its value, and an expression for it or nothing
_LONGEST_UNPAGED = 100  # elements


def _is_array(value: Value) -> bool:
    return bool(value.members) and value.members[0].name == "[0]"


def _is_expression(text: str) -> bool:
    try:
        parse(text)
    except ExpressionError:
        return False
    return True


def _work_item(frame: FrameState) -> list[_Entry]:
    functions = work_item_functions(frame.memory.launch.spec, frame.trace.item)
    shown = ("global_id", "local_id", "group_id", "global_size", "local_size")
    known = ((name, results) for name in shown if (results := functions[f"get_{name}"]))
    return [(name.replace("_", " "), Value("size_t", ", ".join(map(str, results))), "") for name, results in known]


class Variables:
    def __init__(self) -> None:
        self._lists: dict[int, tuple[FrameState, Callable[[], Sequence[_Entry]]]] = {}
        self._count = 0

    def clear(self) -> None:
        """Call this when a work-item moves. A reference is never used again."""
        self._lists.clear()

    def _reference(self, frame: FrameState, entries: Callable[[], Sequence[_Entry]]) -> int:
        self._count += 1
        self._lists[self._count] = frame, entries
        return self._count

    def scopes(self, frame: FrameState) -> list[dict[str, Any]]:
        def accessed(is_local: bool) -> list[_Entry]:
            accesses = frame.trace.accesses[: frame.moment.accesses]
            latest = dict(each.element for each in accesses if each.is_local == is_local)
            return [(name, value, name if _is_expression(name) else "") for name, value in latest.items()]

        scopes: dict[str, Callable[[], Sequence[_Entry]]] = {
            "Locals": lambda: [(name, frame.value(each), name) for name, each in frame.variables.items()],
            "Work-item": lambda: _work_item(frame),
            "Global memory": lambda: accessed(False),
        }
        if any(each.is_local for each in frame.trace.accesses):
            scopes["Local memory"] = lambda: accessed(True)
        is_long = frame.moment.accesses > _LONGEST_UNPAGED
        return [
            {
                "name": name,
                "variablesReference": self._reference(frame, entries),
                "expensive": is_long and "memory" in name,
            }
            | ({"presentationHint": "locals"} if name == "Locals" else {})
            for name, entries in scopes.items()
        ]

    def _members(self, frame: FrameState, value: Value, expression: str) -> list[_Entry]:
        """A pointer has what it points to as its member, if that is known."""
        whole = expression if expression.replace(".", "_").isidentifier() or not expression else f"({expression})"
        if not value.members and whole and "*" in value.type:
            try:
                target = Evaluator(frame).value(parse(f"*{whole}"))
            except ExpressionError:
                return []
            return [(f"*{whole}", target, f"*{whole}")] if target.data is not None else []

        def entry(member: Named) -> _Entry:
            selector = member.name if member.name.startswith("[") or not member.name else f".{member.name}"
            return member.name or "(anonymous)", member.value, whole and whole + selector

        return list(map(entry, value.members))

    def described(self, frame: FrameState, value: Value, expression: str) -> dict[str, Any]:
        """Returns what a variable and the result of an expression have in common."""
        members = self._members(frame, value, expression)
        reference = self._reference(frame, lambda: members) if members else 0
        paged = {"indexedVariables": len(members)} if _is_array(value) else {}
        return {"type": value.type, "variablesReference": reference, **paged}

    def listed(self, asked: arguments.Variables) -> list[dict[str, Any]]:
        if asked.variables_reference not in self._lists:
            raise ClinicError(f"there are no variables with the reference {asked.variables_reference} at this step")
        frame, entries = self._lists[asked.variables_reference]
        chosen = [each for each in entries() if asked.filter != ("named" if each[0].startswith("[") else "indexed")]
        return [
            {"name": name, "value": value.text, **self.described(frame, value, expression)}
            | ({"evaluateName": expression} if expression else {})
            for name, value, expression in chosen[asked.start :][: asked.count or None]
        ]
