"""Listens for the guards of a program's processes, and gives each a thread."""

import os
import socket
import struct
import threading
from collections.abc import Callable

from clinic.guard.channel import Channel, Gone, NoDescriptor
from clinic.host import unattached
from clinic.host.examiner import Examiner, Policy
from clinic.host.process import Process
from clinic.kernel.frontend import FrontEnd


class Supervisor:
    """`on_end` is called for each process, on its own thread, when the guard hangs up or `close` is called."""

    def __init__(
        self, listener: socket.socket, front_end: FrontEnd, policy: Policy, on_end: Callable[[Examiner, bool], None]
    ) -> None:
        self.unattached: list[unattached.Reason] = []  # one for each process that ran unchecked, once closed
        self._listener = listener
        self._path = listener.getsockname()
        self._policy = policy
        self._on_end = on_end
        self._front_end = front_end
        self._trap = threading.Lock()
        self._lock = threading.Lock()
        self._serving: dict[threading.Thread, socket.socket] = {}
        self._cut_off: set[socket.socket] = set()
        self._closing = threading.Event()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        try:
            self._acceptor.start()
        except RuntimeError:
            self.unattached.append(unattached.NO_THREAD)
            listener.close()  # or a guard would wait for an answer

    def close(self) -> None:
        """Processes that are still running go on unchecked."""
        if not self._acceptor.is_alive():
            return
        self._closing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        with self._lock:
            serving = dict(self._serving)
            for connection in serving.values():
                if not Channel(connection).has_hung_up():
                    self._cut_off.add(connection)
                    connection.shutdown(socket.SHUT_RDWR)
        for thread in serving:
            thread.join()
        self.unattached.extend(unattached.reported_reasons(self._path))

    def _accept(self) -> None:
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                if self._closing.wait(0.05):
                    return
                continue  # out of descriptors, until a process ends
            thread = threading.Thread(target=self._serve, args=(connection,), daemon=True)
            with self._lock:
                self._serving[thread] = connection
            try:
                thread.start()
            except RuntimeError:
                self._hang_up(thread, unattached.NO_THREAD)

    def _hang_up(self, thread: threading.Thread, reason: unattached.Reason | None) -> None:
        with self._lock:
            self._serving.pop(thread).close()
            if reason:
                self.unattached.append(reason)

    def _serve(self, connection: socket.socket) -> None:
        reason = None
        try:
            pid, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user == os.geteuid():
                channel = Channel(connection)
                process = Process(pid, channel, channel.greet(), self._front_end, self._policy.rules)
                examiner = Examiner(process, self._policy, self._trap)
                try:
                    examiner.serve()
                except RuntimeError:  # the watchdog's thread did not start
                    reason = unattached.NO_THREAD
                self._on_end(examiner, connection in self._cut_off)
        except Gone:
            pass
        except NoDescriptor:
            reason = unattached.NO_DESCRIPTOR
        finally:
            self._hang_up(threading.current_thread(), reason)
