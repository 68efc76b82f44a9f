"""The machine code of kernels, kept on disk. A cache that cannot be read or written only costs a compilation."""

import contextlib
import hashlib
import os
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from llvmlite import binding
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from cgpdg.core.errors import FileError, Notice, notify
from cgpdg.core.file_access import atomic_path

_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LARGEST_KERNEL_BYTES = 1 << 20
_MOST_BYTES = 100e6  # about ten full sets, since versions and machines may share a folder
_MOST_IDLE_SECONDS = 24 * 3600
_KEY_DIGITS = 16
_X86_64_V3 = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")  # since 2013


class KernelCache(NullCache):  # type: ignore[misc]
    """One file for each signature of a kernel, named by all that its code depends on.

    Numba's own cache goes by one source file, fails where it cannot write or finds a damaged file, and spends a
    quarter of a second preparing to compile what it only has to load.
    """

    def __init__(self, name: str, source_digest: int) -> None:
        self._name = name
        self._source_digest = source_digest
        self._has_failed = False

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (code := self.find(signature, context.codegen())) is None:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(code))

    def find(self, signature: Any, codegen: Any) -> bytes | None:
        """The code for this very processor, or else for its family."""
        for processor in _processors(codegen.magic_tuple()):
            name = self.file_name(signature, processor)
            for folder in _folders():
                if code := _read(folder / name):
                    return code
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses, which hold in this process alone
            return
        name = self.file_name(signature, compiled.codegen.magic_tuple())
        code = dumps(compiled._reduce())
        for folder in _folders():
            with contextlib.suppress(OSError, FileError):
                folder.mkdir(parents=True, exist_ok=True)
                self._remove_stale(folder)
                with atomic_path(folder / name) as temporary:
                    temporary.write_bytes(hashlib.sha256(code).digest() + code)
                return
        self._has_failed = True

    def tell_of_failure(self) -> None:
        """Give a notice, once in a process, if a kernel could not be kept."""
        if self._has_failed:
            self._has_failed = False
            _tell_once(not_kept())

    def file_name(self, signature: Any, processor: tuple[str, ...]) -> str:
        """The name of the file for these types of arguments."""
        settings = int(numba.config.OPT), numba.config.BOUNDSCHECK
        return f"{self._name}.{self._version}.{_hashed(signature, processor, settings)}{_SUFFIX}"

    @property
    def _version(self) -> str:
        return _hashed(self._source_digest, numba.__version__, llvmlite.__version__, sys.implementation.cache_tag)

    def _remove_stale(self, folder: Path) -> None:
        """Remove this kernel's other versions unless they are in use, and past a total size the least recently used."""
        with contextlib.suppress(OSError):  # another process may be at it too
            files = [(path.stat(), path) for path in folder.glob(f"*{_SUFFIX}")]
            total = 0
            for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
                is_superseded = path.name.startswith(f"{self._name}.") and self._version not in path.name
                is_idle = time.time() - status.st_mtime > _MOST_IDLE_SECONDS
                if (is_superseded and is_idle) or total + status.st_size > _MOST_BYTES:
                    path.unlink()
                else:
                    total += status.st_size


def _hashed(*key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:_KEY_DIGITS]


@cache
def processor_family() -> str | None:
    """LLVM's name for what this processor shares with nearly all of its kind, if that is enough for fast code."""
    if not binding.get_process_triple().startswith("x86_64"):
        return "generic"
    features = binding.get_host_cpu_features()
    return "x86-64-v3" if all(map(features.get, _X86_64_V3)) else None


def _processors(own: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Each as its triple, name and features."""
    yield own
    if numba.config.CPU_NAME is None and (family := processor_family()):
        yield own[0], family, ""


def writable_folder() -> Path | None:
    """Where a new kernel would be kept, if anywhere."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(buffering=0, dir=folder) as trial:
                trial.write(b"\0")  # a quota shows only so
            if shutil.disk_usage(folder).free >= _LARGEST_KERNEL_BYTES:
                return folder
    return None


def not_kept() -> str:
    """What to say where no folder takes kernels."""
    return (
        f"Kernels cannot be kept in {' or '.join(map(str, _folders()))}, so each run compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that may be written to and has room."
    )


@cache
def _tell_once(message: str) -> None:
    notify(Notice(message))


def _folders() -> list[Path]:
    """Where kernels are kept, by preference. Never the temporary folder, where anyone could plant code."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "cgpdg")]
    folders = [Path(__file__).parent / "__pycache__"]
    with contextlib.suppress(RuntimeError):  # a container's user may have no home
        folders.append(platformdirs.user_cache_path("cgpdg", appauthor=False))
    return [folder for folder in folders if folder.is_absolute()]


def _read(path: Path) -> bytes | None:
    """A file's code, if it is whole. Its time becomes that of its last use."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None
