"""Errors and notices, each as one line on standard error."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from cgpdg.cli.common import run
from cgpdg.cli.compilation import compiling
from cgpdg.cli.terminal import printable
from cgpdg.core.errors import CellError, Error, ImpossibleRows, Notice
from cgpdg.core.limits import out_of_memory

ROWS_NAMED = 12
# The library's remedies name Python's arguments.
_OPTIONS = {
    "cgpdg.set_memory_limit": "--memory-limit",
    "Raise max_iterations": "Raise --max-iterations",
    "pass order=False": "give --no-order",
    "with order=": "with --order",
    "with by=": "with --by",
    "with encoding=": "with --encoding",
    "give lags=": "give --lags ",
    "read it whole with read_table": "give --no-stream",
    "max_gaussians=": "--max-gaussians ",
    "max_gaussians": "--max-gaussians",
    "time_limit is": "--time-limit is",
    "kind in types": "kind with the --discrete or --continuous option of learn",
    "kind or states in types": "kind with --discrete or --continuous",
}


@contextmanager
def reporting(takes_unknown: bool = False, is_brief: bool = False) -> Iterator[None]:
    """Run a command. Each notice is said once, and a user's mistake ends it with exit status 1.

    If the process `is_brief`, and ends with the command, it does not wait for the kernels of a small job.
    """
    said: set[str] = set()
    run.source = None

    def say(text: str) -> None:
        for argument, option in _OPTIONS.items():
            text = text.replace(argument, option)
        if text not in said:
            said.add(text)
            print(printable(text), file=sys.stderr, flush=True)

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if isinstance(message, ImpossibleRows):
            message = impossible(message.rows[:ROWS_NAMED], len(message.rows))
        say(f"{'Note' if isinstance(message, Notice) else 'Warning'}: {message}")

    with warnings.catch_warnings(action="always", category=Notice), compiling(say, is_brief):
        warnings.showwarning = show
        try:
            yield
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # Typer ends quietly
        except (Error, OSError, MemoryError) as error:
            is_stranger = takes_unknown and isinstance(error, CellError) and "is not a state" in error.cause
            say(f"Error: {_explained(error)}" + " To count such cells as missing, use --unknown missing." * is_stranger)
            raise typer.Exit(1) from None


def impossible(first_rows: list[int], n_rows: int) -> Notice:
    """The notice of impossible rows, with the open table's own lines."""
    if run.source is None:
        return ImpossibleRows(first_rows)
    places = ", ".join(map(str, run.source.places(first_rows)))
    more = f" and {n_rows - len(first_rows):,} more" if n_rows > len(first_rows) else ""
    where = f"{run.source.path}, {run.source.unit}{'s' * (n_rows > 1)} {places}{more}"
    return Notice(f"{where}: the evidence is impossible under the model, so there is no answer for it.")


def _explained(error: Exception) -> object:
    if isinstance(error, CellError) and run.source is not None:
        return run.source.located(error)
    if isinstance(error, MemoryError) and not isinstance(error, Error):
        return out_of_memory()
    return error
