"""Model files. Each format is a module with `read(content)`, and with `write(model)` if we write it."""

import gzip
import importlib
import os
from pathlib import Path
from typing import Any

from cgpdg.core.errors import FileError
from cgpdg.core.file_access import atomic_path, read_bytes, read_text
from cgpdg.formats.parsing import MEMORY_PER_BYTE, parsing

__all__ = ["READ", "WRITTEN", "load", "read_uai_evidence", "save"]

READ = {
    ".json": "native",
    ".bif": "bif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xml": "xmlbif",
    ".net": "hugin",
    ".oobn": "hugin",
    ".xdsl": "xdsl",
    ".uai": "uai",
    ".dsc": "dsc",
    ".dne": "netica",
    ".dnet": "netica",
    ".rds": "bnlearn",
    ".rda": "bnlearn",
    ".rdata": "bnlearn",
}
WRITTEN = (".json", ".bif", ".xmlbif", ".bifxml", ".xml", ".net", ".xdsl", ".uai")
_OWN_ENCODING = ("native", "xmlbif", "xdsl")  # JSON is UTF-8, and XML declares what it is
_BY_AGRUM = ("bif", "xmlbif", "hugin", "xdsl", "dsc")  # the formats with names that pyAgrum writes
_GZIP_LEVEL = 6  # the gzip program's; Python's 9 is much slower for little gain


def load(path: str | os.PathLike[str], *, encoding: str | None = None, dynamic: bool = True) -> Any:
    """Read a model, in the format that the file's extension names, gzipped or not.

    `encoding` overrules the one that is declared or detected, as `"cp1250"` must for an old Polish file.
    With `dynamic=False`, names such as `X0` and `Xt` are not taken for pyAgrum's two time slices.
    A file that cannot be read exactly raises `FileError`, which names the line and the cause.
    """
    extension = extension_of(path)
    if extension not in READ:
        raise FileError(f"{path} is not named like a model file. Give it one of the extensions {', '.join(READ)}.")
    content = contents(path, READ[extension], encoding)
    with parsing(path):
        if extension == ".uai":
            from cgpdg.formats import uai_diagram

            if isinstance(content, str) and uai_diagram.is_diagram(content):
                return uai_diagram.read(content, path)
        model = importlib.import_module(f"{__name__}.{READ[extension]}").read(content)
        if not dynamic or READ[extension] not in _BY_AGRUM:
            return model
        from cgpdg.formats.slices import from_agrum_names

        return from_agrum_names(model)


def contents(path: str | os.PathLike[str], reader: str, encoding: str | None = None) -> str | bytes:
    """A file as a reader takes it: as text, unless the reader decodes it itself."""
    content: str | bytes
    if reader == "bnlearn" and encoding:
        raise FileError(f"{path} is an R file, which records the encoding of its own text. Leave out encoding=.")
    if reader == "bnlearn" or (reader in _OWN_ENCODING and not encoding):
        content = read_bytes(path, MEMORY_PER_BYTE)
    else:
        text = read_text(path, encoding, MEMORY_PER_BYTE)
        if "\0" in text:
            raise FileError(f"{path} is not plain text. If it is UTF-16, give encoding='utf-16-le'.")
        content = text.encode(errors="replace") if reader == "native" else text
    if not content:
        raise FileError(f"{path} is empty. Save it again.")
    return content


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model atomically, in the format that the extension names, gzipped if `.gz` follows it.

    `.json` holds every model without loss. Another format refuses what it cannot hold, before it writes.
    """
    if isinstance(model, str | os.PathLike):
        raise FileError("save takes the model first and then the path. Swap them.")
    extension = written_extension(path)
    try:
        data = importlib.import_module(f"{__name__}.{READ[extension]}").write(model)
    except (FileError, UnicodeEncodeError) as error:
        raise FileError(f"{path} was not written: {error}") from None
    if str(path).lower().endswith(".gz"):
        data = gzip.compress(data, _GZIP_LEVEL, mtime=0)
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def read_uai_evidence(path: str | os.PathLike[str], model: Any) -> dict[str, Any]:
    """Read a UAI evidence file, as `given` for the model whose variables and states it numbers."""
    from cgpdg.formats import uai

    text = read_text(path, memory_per_byte=MEMORY_PER_BYTE)
    with parsing(path):
        return uai.read_evidence(text, model)


def written_extension(path: str | os.PathLike[str]) -> str:
    """The extension that decides how a model is saved, unless it cannot be."""
    if (extension := extension_of(path)) not in WRITTEN:
        raise FileError(f"{path} is not a format that cgpdg writes. End the name with one of {', '.join(WRITTEN)}.")
    return extension


def extension_of(path: str | os.PathLike[str]) -> str:
    """A file's extension in lower case, without any `.gz`."""
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"A {type(path).__name__} is not a path. Give the name of a model file.")
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix
