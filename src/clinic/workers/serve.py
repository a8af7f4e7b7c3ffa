"""The main loop of a worker process. It ends when its input does."""

import importlib
import math
import os
import pickle
import resource
import signal
import sys


def serve(module_name: str, memory: int) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the answers
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (memory if hard == resource.RLIM_INFINITY else min(memory, hard), hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    module = importlib.import_module(module_name)
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        function, arguments, timeout = pickle.load(requests)
        signal.alarm(math.ceil(timeout) + 1)  # ends a hang even if Clinic has been killed meanwhile
        try:
            answer = True, getattr(module, function)(*arguments)
        except Exception as error:
            answer = False, f"{type(error).__name__}: {error}"
        signal.alarm(0)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
