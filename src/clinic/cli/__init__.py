"""The command line's entry point. It imports nothing slow until it can handle Ctrl-C."""

import _thread
import contextlib
import gc
import io
import os
import sys

_INTERRUPTED = 130  # as a shell reports SIGINT
_FAILED = 2


def _run() -> None:
    from clinic.runner.inheritance import take_over_from_launcher

    take_over_from_launcher()
    import click

    from clinic.cli.commands import clinic

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an excerpt may have letters that the locale lacks
    try:
        sys.exit(clinic(prog_name="clinic", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    finally:
        if sys.stdout:
            sys.stdout.flush()  # now, while a full disk can still be reported


def _is_interruption(error: BaseException | None) -> bool:
    """Click turns Ctrl-C into another exception, and so does Python in the middle of some imports."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interruption(error.__context__))


def _message(error: BaseException) -> str | None:
    """None if it is a bug in Clinic."""
    from clinic.errors import ClinicError
    from clinic.findings.files import reason
    from clinic.findings.text import printable

    if isinstance(error, OSError):
        return printable(f"cannot use `{error.filename}`: " * bool(error.filename) + reason(error))
    return printable(str(error)) if isinstance(error, ClinicError) else None


def _end(message: str, status: int) -> None:
    """What a stream could not take is dropped, or Python would try again at exit, and print a traceback."""
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"{message}\n")):
        try:
            if stream:
                stream.write(text)
                stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def _report_unraisable(report: "sys.UnraisableHookArgs") -> None:
    """Python would print and drop a Ctrl-C that lands in a finaliser, of which each import runs one."""
    if not _is_interruption(report.exc_value):
        sys.__unraisablehook__(report)
        return
    with contextlib.suppress(RuntimeError):  # Python is exiting anyway
        _thread.start_new_thread(_thread.interrupt_main, ())  # from this thread it would land in this hook


def main() -> None:
    try:
        sys.unraisablehook = _report_unraisable
        _run()
    except (Exception, KeyboardInterrupt) as error:
        if _is_interruption(error):
            _end("clinic: interrupted", _INTERRUPTED)
        if (message := _message(error)) is None:
            raise
        _end(f"error: {message}", _FAILED)
    finally:
        gc.freeze()  # collecting the modules at exit would take 30 ms
