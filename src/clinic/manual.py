"""`clinic explain`, and the rule reference: both are made from the rules themselves."""

import re
import textwrap

import clinic.runner.gathering  # noqa: F401  (it registers every rule)
from clinic.api import codes
from clinic.errors import ClinicError
from clinic.findings.rules import RULES, Rule, suggestion

_WIDTH = 100


def _severity(rule: Rule) -> str:
    return "note, or error if the program uses the result or dies of it" if rule.probe else rule.severity


def _facts(rule: Rule) -> str:
    code = f" Error code: `{rule.error}`." if rule.error else ""
    return f"Severity: {_severity(rule)}. Blame: {rule.blame}.{code}"


def _rule_text(rule: Rule) -> str:
    summary, why, bad, good = rule.documentation
    prose = [f"{rule.name}: {summary}", *filter(None, why.split("\n\n")), _facts(rule)]
    examples = [f"{title}:\n{textwrap.indent(code, '    ')}" for title, code in (("Bad", bad), ("Good", good)) if code]
    return "\n\n".join([*(textwrap.fill(part, _WIDTH, break_on_hyphens=False) for part in prose), *examples]) + "\n"


def _code_text(code: codes.Code) -> str:
    title = f"{code.name} ({code.value})" if code.name.startswith("CL_") else code.name
    parts = [textwrap.fill(f"{title}: {code.meaning}.", _WIDTH, break_on_hyphens=False)]
    if rules := [rule for rule in RULES.values() if code.name in (rule.error, *rule.also)]:
        parts.append("`clinic run` names the line and the reason. Its rules for this code:\n" + _listing(rules))
    return "\n\n".join(parts) + "\n"


def _listing(rules: list[Rule]) -> str:
    width = max(len(rule.name) for rule in rules)
    return "\n".join(f"  {rule.name:{width}}  {rule.documentation.summary}" for rule in rules)


def explain(subject: str | int | None = None) -> str:
    """What a rule or an error code means. A code may be a number or a name. Without a subject, lists the rules."""
    if subject is None:
        return _listing(sorted(RULES.values())) + "\n"
    word = str(subject).strip()
    if word.lower() in RULES:
        return _rule_text(RULES[word.lower()])
    if re.fullmatch(r"-?[0-9]{1,10}|0[xX][0-9a-fA-F]{1,8}", word):
        number = int(word, 16 if "x" in word.lower() else 10)
        value = number - (1 << 32) if number >= 1 << 31 else -abs(number)  # printed as unsigned, or without its sign
        if value not in codes.BY_VALUE:
            raise ClinicError(f"{value} is no error code of OpenCL or of a common extension; it may be a vendor's own")
        return _code_text(codes.BY_VALUE[value])
    name = "CL_" + word.upper().removeprefix("CL_")
    if name in codes.BY_NAME:
        return _code_text(codes.BY_NAME[name])
    near = suggestion(word.lower(), RULES) if "_" not in word else suggestion(name, codes.BY_NAME)
    hint = f"did you mean `{near}`?" if near else "`clinic explain` lists the rules"
    raise ClinicError(f"`{word}` is no rule and no error code; {hint}")


def reference() -> str:
    """The text of `docs/rules.md`."""
    parts = [
        "# Rules",
        "This page is generated from the rules by `python -m clinic.manual > docs/rules.md`, and its examples run as\n"
        "tests. They assume a `context`, `queue`, `device`, a 1024-byte `buffer`, a 16 × 16 RGBA `image`, an array\n"
        "`float data[256]`, and a `kernel` whose arguments are set: `scale(global float *data, float gain)`.",
    ]
    for rule in sorted(RULES.values()):
        summary, why, bad, good = rule.documentation
        parts += [f"## {rule.name}", summary, *[why] * bool(why), _facts(rule)]
        parts += [f"```c\n// Bad\n{bad}\n\n// Good\n{good}\n```"] * bool(bad)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
