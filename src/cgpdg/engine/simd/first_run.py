"""A short-lived process that finds no machine code: it interprets small jobs, and leaves the compiling for later."""

import os
import pickle
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from cgpdg.engine.simd.cache import writable_folder
from cgpdg.engine.simd.dispatch import Kernel, Signature

# Python's integers and booleans are not quite Numba's, so a kernel is listed only if the tests hold it to its
# machine code. A module's name stands for all of its kernels.
INTERPRETED = (
    "cgpdg.engine.ancestral",
    "cgpdg.engine.ball",
    "cgpdg.engine.complete_rows",
    "cgpdg.engine.copies",
    "cgpdg.engine.downward",
    "cgpdg.engine.elimination.buckets",
    "cgpdg.engine.elimination.domains",
    "cgpdg.engine.elimination.expectations",
    "cgpdg.engine.elimination.ordering",
    "cgpdg.engine.flat",
    "cgpdg.engine.normal_mixtures",
    "cgpdg.engine.paths",
    "cgpdg.engine.program",
    "cgpdg.engine.schedule",
    "cgpdg.sequence.tiled.chain",
    "cgpdg.sequence.tiled.densities",
    "cgpdg.sequence.tiled.logarithmic",
    "cgpdg.sequence.tiled.scaled",
    "cgpdg.sequence.tiled.tracks",
    "cgpdg.sequence.tiled.viterbi",
    "cgpdg.tables.io.scanner",
)

_SECONDS = 0.5  # for all the calls of one kernel: less than most take to compile
_LONGEST_COMPILATION = 600  # seconds, after which the process that took it on is held to have died
_NICENESS = 10
_COMPILER = f"from {__name__} import compile_handed_over; compile_handed_over()"


class FirstRun:
    """Stands in for the compiler, until some kernel has used up its time."""

    def __init__(self) -> None:
        self._spent: dict[Kernel, float] = defaultdict(float)
        self._is_small = True
        self._owed: set[tuple[Kernel, Signature]] = set()

    def stand_in(self, kernel: Kernel, arguments: tuple[Any, ...]) -> Callable[..., Any] | None:
        """What to call in place of machine code that would first have to be compiled."""
        if kernel.__module__ not in INTERPRETED or not self._is_small:
            return None
        signature = tuple(map(kernel.typeof_pyval, arguments))
        if kernel.is_kept(signature):
            return None

        def run(*arguments: Any) -> Any:
            from cgpdg.engine.simd.interpreter import Unfinished, interpret

            start = time.process_time()
            try:
                result = interpret(kernel.py_func, arguments, _SECONDS - self._spent[kernel])
            except Unfinished:
                self._is_small = False
                self._owed.discard((kernel, signature))
                self.hand_over()  # so that another core compiles the others meanwhile
                return kernel(*arguments)
            self._spent[kernel] += time.process_time() - start
            self._owed.add((kernel, signature))
            return result

        return run

    def hand_over(self) -> bool:
        """Start a process that compiles what was interpreted, and outlives this one. Says whether there was any."""
        if not self._owed or not (folder := writable_folder()):
            return False
        jobs = []
        for kernel, signature in list(self._owed):
            if not kernel.is_kept(signature) and _claim(claim := folder / f"claim.{kernel.file_name(signature)}"):
                jobs.append((kernel, signature, claim))
        if not jobs:
            return False
        with suppress(OSError):
            command = [sys.executable, "-P", "-c", _COMPILER]
            compiler = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
            with compiler.stdin as pipe:  # type: ignore[union-attr]
                pickle.dump(jobs, pipe)
            return True
        return False


def _claim(path: Path) -> bool:
    """Take on a compilation, unless another process has."""
    with suppress(OSError):
        if time.time() - path.stat().st_mtime > _LONGEST_COMPILATION:
            path.unlink()
    with suppress(OSError):
        path.touch(exist_ok=False)
        return True
    return False


def compile_handed_over() -> None:
    """Compile the kernels that are named on standard input."""
    jobs = sys.stdin.buffer.read()
    if sys.platform != "win32":
        os.nice(_NICENESS)
    for kernel, signature, claim in pickle.loads(jobs):
        if claim.exists():  # else the folder has been cleared
            kernel.compile(signature)
            claim.unlink(missing_ok=True)
