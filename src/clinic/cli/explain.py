import click

from clinic.cli import completing


@click.command(
    short_help="What does this error code or rule mean?", context_settings={"ignore_unknown_options": True}
)  # so that `-51` is an argument
@click.argument("subject", required=False, metavar="[RULE_OR_ERROR]", shell_complete=completing.subjects)
def explain(subject: str | None) -> None:
    """Say what a rule or an error code means, such as -51, CL_INVALID_ARG_SIZE or argument-size.

    Without an argument, list the rules.
    """
    from clinic.manual import explain

    click.echo(explain(subject), nl=False)
