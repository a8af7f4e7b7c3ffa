"""The command `clinic dap`."""

import click


@click.command(short_help="Run a kernel debugger for an editor.")
def dap() -> None:
    """Run a Debug Adapter Protocol server on standard input and output. Your editor starts this command.

    It steps through what one work-item of a recorded launch did, forwards and backwards, with breakpoints, the call
    stack and variables. Make the recording with `clinic run --record FILE PROGRAM`.
    """
    from clinic.dap.server import serve

    serve()
