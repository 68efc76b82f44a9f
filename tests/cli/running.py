"""The command line, run in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from typing import NamedTuple

import pandas as pd

from cgpdg import set_memory_limit
from cgpdg.cli import build


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def table(self, **options):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), **options)


application = cache(build)


def cgpdg(*words):
    out, err, status = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            application()(list(map(str, words)), "cgpdg")
        except SystemExit as end:
            status = end.code or 0
        finally:
            set_memory_limit(None)  # --memory-limit lasts as long as its process
    notes = [line for line in err.getvalue().splitlines(keepends=True) if not line.startswith("Compiling")]
    return Result(status, out.buffer.getvalue().decode(), "".join(notes))
