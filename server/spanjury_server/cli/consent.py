"""Asks before a command spends money or drops results."""

import sys

from typer import confirm

from spanjury_evaluators.errors import UserError


def confirm_or_stop(yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise UserError("Nothing was done: there is no terminal to ask in. Add --yes to go ahead.")
    confirm("Go ahead?", abort=True)
