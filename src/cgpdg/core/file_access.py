"""Files read whatever their compression and encoding, and written so that an interrupt leaves the old one whole."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from cgpdg.core.errors import FileError, TooLargeError
from cgpdg.core.limits import how_to_raise_limit, in_units, memory_limit

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SIGNATURES = {".gz": b"\x1f\x8b", ".bz2": b"BZh", ".xz": b"\xfd7zXZ"}
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # the likeliest first; the wide ones need a byte-order mark
_BLOCK = 1 << 20
# Any but one of another script straight after a letter, which is how the Windows-1252 of CAFÉ® or „Fuß“ comes out.
_UTF8_CHARACTER = re.compile(r"[^\0-\x7f\udc80-\udcff](?<![A-Za-z\udc80-\udcff][\u0180-\u1fff\u2c00-\uffff])")


@contextlib.contextmanager
def open_bytes(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file's bytes, decompressed if they are gzip, bzip2 or xz, whatever its name. Errors are as `reading`."""
    with reading(path), Path(path).expanduser().open("rb") as file:
        start = file.peek(8)
        opener = next((COMPRESSIONS[end] for end, mark in _SIGNATURES.items() if start.startswith(mark)), None)
        yield file if opener is None else opener(file)


@contextlib.contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn a failure to read, decompress or decode into a `FileError` that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise FileError(
            f"{path} cannot be decoded: {error}. Name its encoding with encoding=, or save it as UTF-8."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        raise FileError(f"{path} cannot be read: {cause}. Check the path, and that the file is whole.") from None


def read_bytes(path: str | os.PathLike[str], memory_per_byte: float = 1) -> bytes:
    """All of `open_bytes`, refused as soon as a parser that needs so much memory for each would pass the limit."""
    most = int(memory_limit() / memory_per_byte)
    data = io.BytesIO()
    with open_bytes(path) as file:
        while data.write(file.read(_BLOCK)):
            if data.tell() > most:
                raise TooLargeError(
                    f"{path} holds more than {in_units(most)}, the most for such a file at this memory limit. "
                    f"{how_to_raise_limit()}."
                )
    return data.getvalue()


def read_text(path: str | os.PathLike[str], encoding: str | None = None, memory_per_byte: float = 1) -> str:
    """`read_bytes` as text, without a byte-order mark, and with "\\n" for every line end. The file may be a pipe."""
    data = read_bytes(path, memory_per_byte)
    name = checked_encoding(encoding or encoding_of(io.BytesIO(data), path))
    with reading(path):
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig" if name == "utf-8" else name).read()


def encoding_of(file: IO[bytes], path: str | os.PathLike[str]) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, judged from the first block that is not ASCII."""
    sample = next((block for block in iter(lambda: file.read(_BLOCK), b"") if not block.isascii()), None)
    if sample is None:
        return _ENCODINGS[0]
    sample += file.readline(_BLOCK)  # never end inside a character,
    sample += bytes(-len(sample) % 4)  # nor inside a wide line end
    from charset_normalizer import from_bytes

    # Its own ranking is for prose, and takes the UTF-8 of a lone "±" among numbers for Windows-1252.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    encoding = min((match.encoding for match in matches), key=_ENCODINGS.index, default=_ENCODINGS[0])
    if encoding in ("utf_8", "cp1252"):
        _refuse_mixed_encodings(file, path)
    return encoding


def _refuse_mixed_encodings(file: IO[bytes], path: str | os.PathLike[str]) -> None:
    """UTF-8 with one stray byte is also valid Windows-1252, in which all its other accents would be garbled."""
    file.seek(0)
    line = 1
    stray = ""
    has_utf8 = False
    with io.TextIOWrapper(file, "utf-8", "surrogateescape") as text:
        while block := text.read(_BLOCK):
            has_utf8 = has_utf8 or bool(_UTF8_CHARACTER.search(block))
            if not stray:
                try:
                    line += block.encode().count(b"\n")
                except UnicodeEncodeError as error:
                    line += block.count("\n", 0, error.start)
                    stray = block[error.start].encode(errors="surrogateescape").hex().upper()
            if stray and has_utf8:
                raise FileError(
                    f"{path}, line {line}: the byte 0x{stray} is not UTF-8, though other text in the file is. Retype "
                    "that character, and save as UTF-8. If all of it is in another encoding, name that with encoding=."
                )


def checked_encoding(encoding: str) -> str:
    """Python's own name for an encoding of text."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise FileError(f"{encoding!r} is not an encoding. Give one such as 'utf-8' or 'cp1250'.") from None
    return codecs.lookup(encoding).name


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a place where no file can be written. Long jobs ask before they start."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise FileError(f"{path} is a folder. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise FileError(f"{path} cannot be written: there is no folder {str(target.parent)!r}. Create it first.")
    if target.is_file() and not os.access(target, os.W_OK):
        raise FileError(f"{path} is read-only. Change its permissions, or write to another file.")


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a new, empty file beside `path`, with the same extension, that replaces it if the block succeeds.

    The target keeps its permissions, and a link to it stays a link. A pipe or a device is written directly.
    """
    try:
        check_writable(path)
        target = Path(path).expanduser()
        if target.exists() and not target.is_file():
            yield target
            return
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        ending = target.name[-40:]
        target = target.resolve()
        temporary = target.with_name(f".{os.urandom(6).hex()}.{ending}")
        # Never readable by more people than the target is, even while it is being written.
        temporary.touch(0o666 if mode is None else 0o600, exist_ok=False)
        try:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if mode is not None:
                temporary.chmod(mode)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(
            f"{path} cannot be written: {error.strerror or error}. "
            "Check that its folder exists, may be written to and has room."
        ) from error
