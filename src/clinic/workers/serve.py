"""The main loop of a worker process. It ends when its input does."""

import importlib
import os
import pickle
import resource
import sys

from clinic.workers import JOURNAL_VARIABLE

FORK = "fork"  # the request after which copies of this process do the work


def note(line: str) -> None:
    with open(os.environ[JOURNAL_VARIABLE], "a", encoding="utf-8", errors="replace") as journal:
        journal.write(f"{line}\n")


def serve(module_name: str) -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the answers
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    module = importlib.import_module(module_name)

    def send(kind: str, value: object) -> None:
        pickle.dump((kind, value), answers)
        answers.flush()

    while requests.peek(1):
        function, arguments = pickle.load(requests)
        if function == FORK:
            send("value", None)
            while child := os.fork():  # the parent stays as it is; when its input has ended, `send` ends it
                send("died", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            continue
        note(f"pid {os.getpid()}")
        try:
            send("value", getattr(module, function)(*arguments))
        except Exception as error:
            send("raised", f"{type(error).__name__}: {error}")
    os._exit(0)  # without running a driver's destructors


if __name__ == "__main__":
    serve(sys.argv[1])
