"""The command line. Each module of `commands` has a function `command`, or a Typer `app` of subcommands.

They import the library inside their functions, so that `--help` loads neither Numba nor pandas.
"""

import gc
import importlib
import os
import pkgutil
import re
import signal
import sys
from typing import Annotated, Any

import typer

from cgpdg.cli import commands
from cgpdg.cli.common import run
from cgpdg.cli.complaints import reporting
from cgpdg.core.limits import set_memory_limit

_M_ARENA_MAX = -8  # from glibc's malloc.h
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000  # Numba makes so many lasting objects that collecting among them is slow
_KILLED_BY = 128  # a shell's exit status, plus the number of the signal
_SERVERS = ("explore",)  # they run long enough to be worth compiling for at once


def build(is_own_process: bool = False) -> Any:
    """The application, with every command. If it `is_own_process`, that process ends with the command."""
    app = typer.Typer(
        name="cgpdg",
        help="Exact probabilistic inference on mixed discrete and continuous data.",
        epilog="Try 'cgpdg query delivery OnTime=no', or 'cgpdg COMMAND --help'.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_global_options)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        name = found.name.replace("_", "-")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(module.command)
    root = typer.main.get_command(app)
    _equip(root, _options_of(_shared_options), _options_of(_model_options), is_own_process)
    return root


def _options_of(function: Any) -> list[Any]:
    """A function's parameters, as options that any command can take without being passed their values."""
    holder = typer.Typer(add_completion=False)
    holder.command()(function)
    options = typer.main.get_command(holder).params
    for option in options:
        option.expose_value = False
    return options


def main() -> None:
    """Run a command. A user's mistake is one message and exit status 1."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_KILLED_BY + number))  # to remove half-written files
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    _spare_address_space()
    try:
        build(is_own_process=True)()
    except KeyboardInterrupt:
        sys.exit(_KILLED_BY + signal.SIGINT)
    finally:
        gc.freeze()  # Python would otherwise go through all of Numba's objects once more as it exits


def _spare_address_space() -> None:
    """Arrow's allocator and glibc's each reserve a gigabyte that they never use, which counts under `ulimit -v`."""
    if sys.platform != "linux":
        return
    import resource

    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        import ctypes

        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)


def _equip(command: Any, shared: list[Any], for_models: list[Any], is_own_process: bool) -> None:
    """Give each command the shared options that apply to it, and the reporting of errors and notices."""
    command.short_help = re.split(r"(?<=\.)\s", command.help)[0]  # a list of commands would cut it short
    if hasattr(command, "commands"):
        for subcommand in command.commands.values():
            _equip(subcommand, shared, for_models, is_own_process)
        return
    own = {flag for parameter in command.params for flag in parameter.opts}
    has_table = any(parameter.name == "table" for parameter in command.params)
    command.params += [
        option for option in shared if own.isdisjoint(option.opts) and (has_table or option.name == "memory_limit")
    ]
    if not has_table and any(parameter.name == "model" for parameter in command.params):
        command.params += for_models
    is_brief = is_own_process and command.name not in _SERVERS
    command.callback = reporting(takes_unknown="--unknown" in own, is_brief=is_brief)(command.callback)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("cgpdg", version("cgpdg"))
        raise typer.Exit


def _limit_memory(size: str | None) -> None:
    if size is not None:
        try:
            set_memory_limit(size)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None


def _hint(param: typer.CallbackParam, value: Any) -> None:
    if param.name == "missing":
        value = ",".join(value).split(",") if value else None
    run.hints[str(param.name)] = value or () if param.name == "text" else value


def _table_option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, callback=_hint, show_default=False)


_MemoryLimit = Annotated[
    str | None,
    typer.Option(metavar="SIZE", callback=_limit_memory, help="The most memory for one job, such as 16GB."),
]


def _global_options(
    memory_limit: _MemoryLimit = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Options before the command's name. Their callbacks do the work."""
    run.model_encoding = None


def _shared_options(
    memory_limit: _MemoryLimit = None,
    header: Annotated[
        bool | None, _table_option("--header/--no-header", help="Whether a row names the columns.")
    ] = None,
    decimal: Annotated[str | None, _table_option(metavar="MARK", help="The decimal mark: '.' or ','.")] = None,
    sheet: Annotated[str | None, _table_option(metavar="NAME", help="The workbook's sheet.")] = None,
    text: Annotated[
        list[str] | None, _table_option(metavar="COLUMN", help="A column that is text, though it looks numeric.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        _table_option(metavar="WORDS", help="What marks a missing cell, besides an empty one: NA,-999, or ''."),
    ] = None,
    encoding: Annotated[str | None, _table_option(metavar="NAME", help="The table's encoding, such as cp1250.")] = None,
) -> None:
    """Options that many commands take. Their callbacks do the work."""


def _set_model_encoding(encoding: str | None) -> None:
    run.model_encoding = encoding


def _model_options(
    encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", callback=_set_model_encoding, help="The model file's encoding, such as cp1250."),
    ] = None,
) -> None:
    """Options of the commands that read a model and no table."""
