"""The command line. Each module of `commands` has a function `command`, or a Typer `app` of subcommands.

They import the library inside their functions, so that `--help` loads neither Numba nor pandas.
"""

import importlib
import pkgutil
import sys

import typer

from cgpdg.cli import commands
from cgpdg.errors import Error


def build() -> typer.Typer:
    """The application, with every command."""
    app = typer.Typer(
        help="Exact probabilistic inference on mixed discrete and continuous data.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for found in pkgutil.iter_modules(commands.__path__):
        module, name = (
            importlib.import_module(f"{commands.__name__}.{found.name}"),
            found.name.replace("_", "-"),
        )
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(module.command)
    return app


def main() -> None:
    """Run a command. A user's mistake is one message and exit status 1."""
    try:
        build()()
    except Error as error:
        sys.exit(f"Error: {error}")
