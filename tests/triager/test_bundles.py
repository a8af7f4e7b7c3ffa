"""What a bundle gives away, and what one from someone else can do."""

import getpass
import json
import shutil
from pathlib import Path

import pytest
from support import PROGRAMS, environment_for

import clinic
from clinic.triager.bundle.c_program import literal
from clinic.triager.bundle.markdown import block, code, prose
from clinic.triager.bundle.untrusted import made_safe
from clinic.triager.reduce.pool import Candidate

CRASH = 'kernel void k(int n) { constant char *f = "%d\\n"; printf(f, n); }\n'


def opened(folder="theirs", **options):
    return clinic.triage(folder, env=environment_for("rusticl"), **options)


@pytest.fixture
def theirs(bench):
    """A bundle in the first format, as it was written then."""
    shutil.copytree(PROGRAMS / "bundle-1", "theirs")

    def change(**members):
        case = Path("theirs/case.json")
        case.write_text(json.dumps(json.loads(case.read_text()) | members))

    return change


def test_a_bundle_opens_and_its_kernels_run_only_on_trust(theirs):
    report = opened(bundle="a")
    assert (report.verdict, report.workaround.verified) == ("driver", "built")
    assert "--trust" in report.workaround.evidence
    assert opened(bundle="b", trust=True).workaround.verified == "ran"


def test_no_stored_command_is_run(theirs):
    theirs(target=None, compiler="touch ran {}", command="touch ran {}")
    with pytest.raises(clinic.ClinicError, match="no stored command is run"):
        opened()
    theirs(target="amdgcn:tonga@./theirs/clang")
    with pytest.raises(clinic.ClinicError, match="names no clang"):
        opened()
    assert not Path("ran").exists()


def test_options_that_load_code_or_name_files_are_left_out(theirs):
    theirs(options="-DN=2 -Xclang -load -Xclang ./p.so -fplugin=p.so @more -I/etc -o out -include x.h '-DA=1 -Xclang'")
    Path("cc.sh").write_text('echo "$@" >> seen')
    report = opened(command="sh cc.sh {} {options}")
    assert {tuple(line.split()[1:]) for line in Path("seen").read_text().splitlines()} == {("-DN=2",)}
    assert "-fplugin=p.so" in report.findings[0].message


@pytest.mark.parametrize(
    "line",
    ['#include "{}"', '# /**/ include "{}"', '#\\\ninclude "{}"', '%:include "{}"', '??=include "{}"', '#import "{}"'],
)
def test_a_bundle_reads_no_other_file(bench, theirs, line):
    (bench.folder / "private.h").write_text("#error a private word\n")
    Path("theirs/original.cl").write_text(line.format(bench.folder / "private.h") + "\n" + CRASH)
    text = clinic.render(opened(), "json")
    assert "private word" not in text and "reads no file" in text


@pytest.mark.parametrize(
    "text",
    [
        '__asm__(".incbin \\"x\\"");',
        '#define J(a, b) a##b\nJ(as, m)("");',
        "#pragma clang __debug crash",
        "#if __has_include(<x>)\n#endif",
    ],
)
def test_what_can_reach_further_is_refused(text):
    with pytest.raises(clinic.ClinicError, match="--trust"):
        made_safe(Candidate(f"{text}\n{CRASH}", ""))


def test_a_harmless_source_stays_as_it_is():
    program = Candidate(f"// #include <asm.h>\r\n#pragma unroll\r\n{CRASH}", "-DN=(1+2) -cl-std=CL2.0")
    assert made_safe(program) == (program, [])


def test_links_are_not_followed(theirs):
    Path("mine").write_text("kept")
    for name in ("report.md", "workaround.cl"):
        Path("theirs", name).unlink(missing_ok=True)
        Path("theirs", name).symlink_to("../mine")
    clinic.reduce("theirs", env=environment_for("rusticl"))
    assert Path("mine").read_text() == "kept"
    Path("theirs/original.cl").unlink()
    Path("theirs/original.cl").symlink_to("../mine")
    with pytest.raises(clinic.ClinicError, match="not a plain file"):
        opened()


@pytest.mark.parametrize(
    ("content", "words"),
    [("{", "no JSON"), ("[]", "lacks a member"), ('{"format": 4}', "update it"), ("[" * 99999, "no JSON")],
)
def test_a_damaged_bundle(theirs, content, words):
    Path("theirs/case.json").write_text(content)
    with pytest.raises(clinic.ClinicError, match=words):
        opened()


def test_a_folder_with_other_things_is_not_overwritten(bench):
    Path("k.cl").write_text(CRASH)
    Path("k.bundle").mkdir()
    Path("k.bundle/report.md").write_text("mine")
    with pytest.raises(clinic.ClinicError, match="something else"):
        opened("k.cl", target="rusticl", bundle="k.bundle")
    assert clinic.reduce("k.cl", target="rusticl", env=environment_for("rusticl")).bundle == "k-2.bundle"
    assert Path("k.bundle/report.md").read_text() == "mine"


def test_the_report_gives_nobody_away(bench, monkeypatch):
    monkeypatch.setenv("HOME", str(bench.folder))
    monkeypatch.setattr(getpass, "getuser", lambda: "someuser")
    Path("k.cl").write_text(CRASH)
    Path("cc.sh").write_text(
        'grep -q printf "$1" || exit 0; echo "$HOME/x of someuser, in /home/other/y"; kill -BUS $$'
    )
    clinic.reduce("k.cl", command=f"sh {bench.folder}/cc.sh {{}}", options=f"-I{bench.folder}")
    for name in ("report.md", "case.json", "reproduce.c"):
        text = Path("k.bundle", name).read_text()
        assert not any(word in text for word in (str(bench.folder), "someuser", "/home/other")), text
    assert "~/x of user" in Path("k.bundle/report.md").read_text()


def test_foreign_text_stays_text(bench):
    assert block("a\n```\n\x1b[2J").splitlines() == ["````text", "a", "```", "\\x1b[2J", "````"]
    assert (code("a`b\n"), prose("<b>*x* `<i>`")) == ("`` a`b\\n ``", "\\<b\\>\\*x\\* `<i>`")
    nasty = bytes(range(1, 256)) + b'??/ "); system("x'
    program = bench.compile(f"#include <stdio.h>\nint main() {{ fputs({literal(nasty)}, stdout); }}", "-std=c99")
    assert bench.shell(program, text=False).stdout == nasty
