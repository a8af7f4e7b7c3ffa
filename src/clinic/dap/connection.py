"""Reads and writes the protocol's messages: a `Content-Length` header, an empty line, and JSON."""

import itertools
import json
import os
import re
from typing import Any, BinaryIO, NamedTuple

Json = dict[str, Any]
_LONGEST_HEADER = 4096
_LONGEST_MESSAGE = 16 << 20
# It may follow the rest of a message whose length was wrong, on the same line.
_LENGTH = re.compile(rb"content-length:[ \t]*(\d{1,18})\s*$", re.IGNORECASE)


class Request(NamedTuple):
    seq: int = 0
    command: str = ""
    arguments: Any = None
    fault: str = ""  # why it is no valid request


def _request_in(content: bytes) -> Request:
    try:
        message = json.loads(content.decode())
    except (ValueError, RecursionError) as error:
        return Request(fault=f"the message is not valid JSON: {error}")
    if not isinstance(message, dict):
        return Request(fault="the message is not a JSON object")
    seq, command = message.get("seq"), message.get("command")
    request = Request(seq if type(seq) is int else 0, command if isinstance(command, str) else "")
    if message.get("type") != "request" or type(seq) is not int or not request.command:
        return request._replace(fault='a request needs a number `seq`, a `command`, and "request" as its `type`')
    return request._replace(arguments=message.get("arguments"))


class Connection:
    """One thread may receive while another sends."""

    def __init__(self, incoming: BinaryIO, outgoing: int) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._numbers = itertools.count(1)

    @classmethod
    def on_standard_streams(cls) -> "Connection":
        """Takes them over, so that no library or child process can read a request or print into a response."""
        connection = cls(os.fdopen(os.dup(0), "rb"), os.dup(1))
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        return connection

    def receive(self) -> Request | None:
        """Returns None at the end of the input."""
        length, has_header = None, False
        while (line := self._incoming.readline(_LONGEST_HEADER)).strip() or not has_header:
            if not line:
                return None
            has_header |= bool(line.strip())
            if found := _LENGTH.search(line):
                length = int(found[1])
        if length is None:
            return Request(fault="the message has no valid `Content-Length` header") if line else None
        if length > _LONGEST_MESSAGE:
            return Request(fault=f"the message is too long: {length} bytes")
        content = self._incoming.read(length)
        return _request_in(content) if len(content) == length else None

    def respond(self, request: Request, body: Json | None = None) -> None:
        self._send("response", request_seq=request.seq, command=request.command, success=True, body=body or {})

    def refuse(self, request: Request, message: str, *, show: bool = False) -> None:
        """`show` asks the editor to put the message before the user."""
        body = {"error": {"id": 1, "format": message, "showUser": show}}
        self._send(
            "response", request_seq=request.seq, command=request.command, success=False, message=message, body=body
        )

    def event(self, name: str, **body: Any) -> None:
        self._send("event", event=name, body=body)

    def _send(self, kind: str, **members: Any) -> None:
        text = json.dumps({"seq": next(self._numbers), "type": kind, **members}, ensure_ascii=False)
        content = text.encode(errors="replace")  # a file's name may not be valid Unicode
        rest = b"Content-Length: %d\r\n\r\n%s" % (len(content), content)
        while rest:
            rest = rest[os.write(self._outgoing, rest) :]
