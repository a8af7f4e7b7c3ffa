"""Runs the adapter on standard input and output, and ends it when the editor leaves."""

import queue
import signal
import threading
from contextlib import closing, suppress

from clinic.dap.adapter import Adapter
from clinic.dap.connection import Connection, Request

_GRACE = 3  # seconds that earlier requests may still take, once the editor has left


class _Left(BaseException):
    """Interrupts a request whose response nobody waits for any more."""


class _Inbox:
    """Reads ahead in a thread, so that `pause`, `disconnect` and the end of the input are seen during long work."""

    def __init__(self, connection: Connection) -> None:
        self.requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self.pause = threading.Event()
        self.finished = threading.Event()
        self.disconnect: Request | None = None
        self._connection = connection
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with suppress(OSError):
            while request := self._connection.receive():
                if request.command == "pause" and not request.fault:
                    self.pause.set()
                elif request.command == "disconnect" and not request.fault:
                    self.disconnect = request
                    break
                self.requests.put(request)
        self.requests.put(None)
        if not self.finished.wait(_GRACE):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # so that nothing interrupts the clean-up
    raise _Left


def serve() -> None:
    connection = Connection.on_standard_streams()
    inbox = _Inbox(connection)
    signal.signal(signal.SIGTERM, _leave)
    with suppress(_Left, BrokenPipeError), closing(Adapter(connection, inbox.pause.is_set)) as adapter:
        try:
            while request := inbox.requests.get():
                if request.command == "pause":
                    inbox.pause.clear()
                adapter.answer(request)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            inbox.finished.set()
    if inbox.disconnect:
        with suppress(BrokenPipeError):
            connection.respond(inbox.disconnect)
