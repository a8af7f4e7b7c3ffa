"""A small client of `clinic dap`, which fails on any output that is no message of the protocol."""

import json
import re
import subprocess

from support import CLINIC


class Client:
    def __init__(self, bench):
        self.errors = bench.folder / "adapter-errors.txt"
        with self.errors.open("ab") as errors:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            environment = bench.environment | {"TEST_FOLDER": str(bench.folder)}  # by which its processes are found
            self.process = subprocess.Popen([*CLINIC, "dap"], cwd=bench.folder, env=environment, **pipes)
        self.seq, self.received, self.events, self.console = 0, 0, [], ""
        self.thread = 1

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait(100)
        self.process.stdout.close()
        assert "Traceback" not in self.errors.read_text()

    def write(self, content):
        self.process.stdin.write(content)
        self.process.stdin.flush()

    def read(self):
        header = self.process.stdout.readline() + self.process.stdout.readline()
        length = re.fullmatch(rb"Content-Length: (\d+)\r\n\r\n", header)
        assert length, (header, self.errors.read_text())
        message, self.received = json.loads(self.process.stdout.read(int(length[1]))), self.received + 1
        assert message["seq"] == self.received and "internal error" not in str(message), message
        if message.get("event") == "output":
            self.console += message["body"]["output"]
        elif message["type"] == "event":
            self.events.append(message)
        return message

    def send(self, command, **arguments):
        self.seq += 1
        content = json.dumps({"seq": self.seq, "type": "request", "command": command, "arguments": arguments}).encode()
        self.write(b"Content-Length: %d\r\n\r\n%s" % (len(content), content))

    def response(self):
        while (message := self.read())["type"] != "response":
            pass
        return message

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        response = self.response()
        assert response["success"] and (response["request_seq"], response["command"]) == (self.seq, command), response
        return response["body"]

    def refusal(self, command, **arguments):
        self.send(command, **arguments)
        response = self.response()
        assert not response["success"], response
        return response["message"]

    def stop(self):
        """Waits for the next stop, and returns its reason, or `terminated`."""
        while (message := self.read()).get("event") not in ("stopped", "terminated"):
            pass
        self.thread = message["body"].get("threadId", self.thread)
        return message["body"].get("reason", "terminated")

    def start(self, **launch):
        self.ask("initialize", adapterID="clinic")
        self.ask("launch", **launch)
        self.ask("configurationDone")
        return self.stop()

    def move(self, command):
        self.ask(command, threadId=self.thread)
        return self.stop()

    def frames(self):
        return self.ask("stackTrace", threadId=self.thread)["stackFrames"]

    def breakpoints(self, source, *breakpoints):
        return self.ask("setBreakpoints", source=source, breakpoints=breakpoints)["breakpoints"]

    def value(self, expression, level=0):
        return self.ask("evaluate", expression=expression, frameId=self.frames()[level]["id"], context="watch")[
            "result"
        ]

    def members(self, parent, **paging):
        listed = self.ask("variables", variablesReference=parent["variablesReference"], **paging)["variables"]
        return {each["name"]: each for each in listed}

    def scope(self, name, level=0):
        scopes = self.ask("scopes", frameId=self.frames()[level]["id"])["scopes"]
        return self.members(next(each for each in scopes if each["name"] == name))
