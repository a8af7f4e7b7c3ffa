"""`clinic dap`, on recorded launches of a real driver."""

import re
import shutil
import signal

import pytest
from dap_client import Client
from support import PROGRAMS, ROOT, Bench, environment_for, eventually, processes_using, require, with_clinic

from clinic.dap.arguments import Launch
from clinic.dap.debuggee import Debuggee
from clinic.debugger.work_item import WINDOW_RECORDS
from clinic.launch.model import ValueArgument
from clinic.replayer.runner import LaunchRunner

PROGRAM = (PROGRAMS / "debugged.c").read_text()
LINES = {found[1]: at for at, line in enumerate(PROGRAM.splitlines(), 1) if (found := re.search(r"// (\w+)$", line))}
WORDS = {line: word for word, line in LINES.items()}
ROUNDS = WINDOW_RECORDS // 7  # enough for two windows
SUM = {"recording": "run.clinic", "launch": 1}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("dap"), environment_for("intel-cpu"))
    bench.run(bench.compile(PROGRAM, name="main.c"), str(ROUNDS), record=bench.folder / "run.clinic", timeout=120)
    return bench


@pytest.fixture
def client(recorded):
    with Client(recorded) as client:
        client.source = {"path": str(recorded.folder / "main.c")}
        yield client
    assert eventually(lambda: not processes_using(recorded.folder))


def where(client):
    return WORDS[client.frames()[0]["line"]]


def walk(client, *moves):
    """Returns the word of each line that the moves stop on."""
    return " ".join(client.move(each) and where(client) for each in moves)


def stop_at(client, word, **options):
    return client.breakpoints(client.source, {"line": LINES[word], **options})[0]


def check_stepping(client):
    assert where(client) == "entry"
    forwards = "id vector probe small total " + "loop body " * 4 + "loop call"
    assert walk(client, *["next"] * 15) == forwards
    assert walk(client, "stepIn", "stepIn") == "hits doubled"
    stack = [(each["name"], WORDS[each["line"]], each["source"]["path"]) for each in client.frames()]
    path = client.source["path"]
    assert stack == [("twice", "doubled", path), ("count", "hits", path), ("sum", "call", path)]
    assert [client.value("x"), client.value("probe->at.y", 1), client.value("p.hits", 2)] == ["500", "2", "{7, 8, 9}"]
    assert walk(client, "stepOut", "next", "next", "stepBack", "stepBack") == "hits closing tile call loop"
    assert (client.value("i"), client.value("p.hits[1]")) == ("4", "8")
    assert walk(client, "stepBack", "stepBack") == "body loop" and client.value("i") == "3"
    assert client.move("reverseContinue") == "entry" and where(client) == "entry"


def check_breakpoints(client):
    asked = [{"line": LINES[each]} for each in ("blank", "signature", "host", "step")]
    placed = [WORDS[each["line"]] if each["verified"] else None for each in client.breakpoints(client.source, *asked)]
    assert placed == ["small", "doubled", None, None]
    assert "`==`" in stop_at(client, "body", condition="i = 2")["message"]
    assert not stop_at(client, "body", hitCondition="% 0")["verified"]

    stop_at(client, "body", condition="in[i] > 10 && get_local_id(0) == 1", hitCondition="% 2")
    assert client.move("continue") == "breakpoint" and (client.value("i"), client.value("total")) == ("2", "150")
    stop_at(client, "loop", hitCondition="2")
    assert client.move("reverseContinue") == "breakpoint" and client.value("i") == "1"
    stop_at(client, "body", condition="later > 0")
    assert client.move("continue") == "breakpoint" and "`later` is unset" in client.console
    client.breakpoints(client.source, {"line": LINES["body"], "logMessage": "in: {in[i]}"}, {"line": LINES["store"]})
    assert walk(client, "continue") == "store" and client.console.endswith("in: 30\nin: 40\n")


def check_variables(client):
    variables = client.scope("Locals")
    assert [variables[each]["value"] for each in ("in", "id", "later", "v")] == ["in", "5", "unset", "(1.5, 2, 3, 5)"]
    assert "i" not in variables and client.members(variables["in"])["*in"]["value"] == "10"
    hits = client.members(variables["p"])["hits"]
    (second,) = client.members(hits, filter="indexed", start=1, count=1).values()
    assert hits["indexedVariables"] == 3 and second["value"] == client.value(second["evaluateName"]) == "1000"
    assert client.scope("Work-item")["group id"]["value"] == "1"
    assert list(client.scope("Global memory")) == [f"in[{each}]" for each in range(4)]
    assert client.scope("Local memory")["tile[1]"]["value"] == "1000"
    results = {
        "v.wx * 2": "(10, 3)",
        "v.hi.x + p.at.x": "3.1",
        "p.at.x == 0.1f && p.at.x != 0.1": "1",
        "small + small": "400",
        "id - 6 > 0": "1",
        "*(in + 7) - in[n]": "30",
        "in + 3 - in": "3",
        "in != NULL || later": "1",
        "id > 1 ? 1 : 0.5f": "1",
        "tile": "{?, 1000, 1200, ?}",
        "out[0]": "?",  # another work-item writes it
        "get_num_groups(0) * get_local_size(0) + get_global_size(2) + get_group_id(1)": "9",
    }
    assert {each: client.value(each) for each in results} == results
    faults = {
        "in[8]": "outside `in`",
        "p.hits[3]": "outside",
        "p.at.z": "no member",
        "i": "no variable",
        "p + 1": "Probe",
    }
    for expression, fault in faults.items():
        assert fault in client.refusal("evaluate", expression=expression)


def check_switching(client):
    assert "no work-item 8" in client.refusal("evaluate", expression="item 8", context="repl")
    stop_at(client, "body", hitCondition="3")
    assert walk(client, "reverseContinue") == "body"
    client.ask("evaluate", expression="item 6", context="repl")
    assert client.stop() == "step" and [client.value(each) for each in ("id", "i", "total")] == ["6", "2", "180"]
    assert [each["name"] for each in client.ask("threads")["threads"]] == ["work-item 5", "work-item 6"]
    stop_at(client, "rare")
    assert walk(client, "continue") == "rare"
    client.ask("evaluate", expression="item 5", context="repl")
    assert (client.stop(), client.thread) == ("entry", 1)
    client.ask("evaluate", expression="element out[4]", context="repl")
    assert client.stop() == "step" and (where(client), client.value("id")) == ("store", "3")
    assert walk(client, "next") == "end" and client.value("out[4]") == "201"
    assert client.move("next") == "terminated"


def test_a_session_on_a_kernel_in_a_host_string(client):
    assert client.start(**SUM, item=[5], stopOnEntry=True) == "entry"
    check_stepping(client)
    check_breakpoints(client)
    check_variables(client)
    check_switching(client)
    assert "warning" not in client.console
    client.ask("disconnect")
    assert client.process.wait(100) == 0


def test_a_long_loop_is_crossed_in_both_directions(client):
    client.ask("initialize")
    assert stop_at(client, "step", hitCondition=str(ROUNDS))["reason"] == "pending"
    client.ask("configurationDone")
    client.send("launch", recording="run.clinic", launch="2")
    client.send("pause", threadId=1)
    assert client.stop() == "pause" and client.events[-2]["body"]["breakpoint"]["verified"]
    assert client.response()["command"] == "pause"
    assert client.move("continue") == "breakpoint" and "window 2 of 2" in client.console
    assert (client.value("i"), client.value("before")) == (str(ROUNDS - 1), "42")
    stop_at(client, "step", condition="total == 30")
    assert client.move("reverseContinue") == "breakpoint" and client.value("i") == "10"
    assert client.move("continue") == "terminated"


def test_a_source_that_is_in_no_file_and_a_restart(client):
    client.ask("initialize", linesStartAt1=False)
    client.ask("launch", recording="run.clinic", launch=3)
    client.ask("configurationDone")
    assert client.stop() == "entry"
    source = client.frames()[0]["source"]
    lines = client.ask("source", source=source, sourceReference=source["sourceReference"])["content"].splitlines()
    assert client.breakpoints(source, {"line": lines.index(" out[0] = k;")})[0]["verified"]
    assert "launch 9 was not recorded" in client.refusal("restart", arguments={"recording": "run.clinic", "launch": 9})
    client.ask("restart")
    assert client.stop() == "breakpoint" and (client.frames()[0]["line"], client.value("k")) == (5, "6")
    assert [client.move("stepBack") and client.frames()[0]["line"] for _ in range(3)] == [4, 3, 1]
    client.process.send_signal(signal.SIGINT)
    assert client.process.wait(100) == 130


def test_bad_messages_get_error_responses(client, recorded):
    contents = [b"{", b"[]", b"\xff", b'{"seq": 1}', b"[" * 100_000]
    for message in (b"Length: 2\r\n\r\n", *(b"Content-Length: %d\r\n\r\n%s" % (len(x), x) for x in contents)):
        client.write(message)
        assert not client.response()["success"]
    (recorded.folder / "damaged.clinic").write_text("no recording")
    assert "`attach`" in client.refusal("attach")
    assert "send `launch` first" in client.refusal("next", threadId=1)
    assert "`threadId`" in client.refusal("stackTrace", threadId=[])
    assert "`path`" in client.refusal("setBreakpoints", source={})
    assert "reference 7" in client.refusal("variables", variablesReference=7)
    assert "`recording`" in client.refusal("launch")
    assert "missing.clinic" in client.refusal("launch", recording="missing.clinic")
    assert "damaged.clinic" in client.refusal("launch", recording="damaged.clinic")
    assert "name a launch with `launch`" in client.refusal("launch", recording="run.clinic")
    assert "no global id" in client.refusal("launch", **SUM, item=[-1])
    assert "not both" in client.refusal("launch", **SUM, item=0, element="out[0]")
    assert client.ask("threads") == {"threads": []}


def test_a_recording_of_someone_else_needs_trust(recorded, tmp_path):
    with Client(Bench(recorded.folder, recorded.environment | {"XDG_STATE_HOME": str(tmp_path)})) as client:
        assert '`"trust": true`' in client.refusal("launch", **SUM)


def test_it_warns_if_logging_changes_the_result(recorded, monkeypatch):
    def run_otherwise_if_logged(runner, spec, *rest, **options):
        if len(spec.arguments) > 3:
            spec = spec._replace(arguments={**spec.arguments, "n": ValueArgument(bytes(4))})
        return run(runner, spec, *rest, **options)

    run, console = LaunchRunner.run, []
    monkeypatch.setattr(LaunchRunner, "run", run_otherwise_if_logged)
    monkeypatch.setenv("OCL_ICD_VENDORS", recorded.environment["OCL_ICD_VENDORS"])
    Debuggee(Launch(str(recorded.folder / "run.clinic"), 3), console.append, lambda: False).close()
    assert console[-1].startswith("warning: logging changed") and "`out[0]` is 1 with it, and 6 without" in console[-1]


IN_EMACS = """
(defun await (line &optional thread)
  (with-timeout (100 (error "No stop on line %s" line))
    (while (not (and (-some->> (dap--cur-session) dap--debug-session-active-frame (gethash "line") (equal line))
                     (equal (or thread 1) (dap--debug-session-thread-id (dap--cur-session)))))
      (accept-process-output nil 0.05))))
(defun show (expression)
  (let* ((frame (gethash "id" (dap--debug-session-active-frame (dap--cur-session))))
         (body (dap-request (dap--cur-session) "evaluate" :expression expression :frameId frame :context "repl")))
    (princ (format "%s\\n" (gethash "result" body)))))
(find-file "main.c")
(forward-line (1- {call}))
(dap-breakpoint-add)
(dap-debug (copy-tree (cdr (assoc "Kernel" dap-debug-template-configurations))))
(await {call}) (show "total")
(dap-step-in (dap--cur-session)) (await {hits}) (show "probe->at")
(dap-step-back) (await {call}) (show "item 2")
(await {call} 2)
(dap-next (dap--cur-session)) (await {tile} 2) (show "p.hits")
(dap-disconnect (dap--cur-session))
"""


def test_emacs_with_the_manuals_settings_debugs_a_kernel(recorded):
    settings = re.search(r"```elisp\n(.*?)```", (ROOT / "docs/dap.md").read_text(), re.DOTALL)[1]
    (recorded.folder / "test.el").write_text(f"(package-initialize)\n{settings}{IN_EMACS.format(**LINES)}")
    emacs = require(shutil.which("emacs"), "Emacs")
    environment = with_clinic(recorded.environment) | {"HOME": str(recorded.folder)}
    done = recorded.shell(emacs, "--batch", "--load", "test.el", env=environment, cwd=recorded.folder)
    assert done.stdout.splitlines() == ["500", "(0.1, 2)", "work-item 2", "{7, 400, 9}"], done.stderr
