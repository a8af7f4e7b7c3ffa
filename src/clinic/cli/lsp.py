import importlib.util

import click

from clinic.errors import ClinicError


@click.command(short_help="Serve an editor, as a language server.")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # which some editors always add
def lsp() -> None:
    """Serve an editor on standard input and output: findings as you type, quick fixes, and rules on hover."""
    if not importlib.util.find_spec("pygls"):
        raise ClinicError("`clinic lsp` needs the extra `lsp`; in Clinic's clone, run `pip install '.[lsp]'`")
    from clinic.editor.server import serve

    serve()
