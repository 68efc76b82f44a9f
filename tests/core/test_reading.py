"""One way to decompress and decode, for every kind of file."""

import bz2
import gzip
import lzma

import pytest

import cgpdg
from cgpdg.core import file_access


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("word", ["plain", "±", "€ 5,50", "Zürich"])
def test_text_is_read_however_it_was_saved(pack, encoding, word, tmp_path):
    path = tmp_path / "file"
    path.write_bytes(pack(f"a,b\r\n{word},1\r2\n".encode(encoding)))
    assert file_access.read_text(path) == f"a,b\n{word},1\n2\n"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("n_before", [63, 64, 65, 1000])
def test_a_late_accent_decides(encoding, n_before, tmp_path, monkeypatch):
    monkeypatch.setattr(file_access, "_BLOCK", 64)
    (tmp_path / "file").write_text(text := "x" * n_before + "€é\n" * 40, encoding)
    assert file_access.read_text(tmp_path / "file") == text


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("read", [file_access.read_text, cgpdg.read_table])
@pytest.mark.parametrize("word", ["Zürich", "5 €", "μ", "男", "Москва", "ok🙂"])
@pytest.mark.parametrize(("n_before", "n_after"), [(0, 0), (0, 99), (99, 0), (-99, 0)])
def test_a_stray_byte_among_utf8_is_refused(n_before, n_after, word, read, pack, tmp_path, monkeypatch):
    monkeypatch.setattr(file_access, "_BLOCK", 64)
    good, plain, stray = f"{word},1\r\n".encode(), b"x,2\r\n", b"it\x92s,3\r\n"
    body = good + plain * n_before + stray + plain * n_after if n_before >= 0 else stray + plain * -n_before + good
    (path := tmp_path / "file").write_bytes(pack(b"a,b\r\n" + body))
    with pytest.raises(cgpdg.FileError, match=f"line {max(n_before, -1) + 3}: the byte 0x92 is not UTF-8.*Retype"):
        read(path)


@pytest.mark.parametrize("word", ["NESCAFÉ®", "„Fuß“", "«\xa0créé\xa0»", "“café…”", "SÌ…"])
def test_windows_1252_that_holds_valid_utf8_by_chance(word, tmp_path):
    (tmp_path / "file").write_text(text := f"Zürich\n{word}\n", "cp1252")
    assert file_access.read_text(tmp_path / "file") == text


def test_errors_name_the_file_and_the_remedy(tmp_path):
    path = tmp_path / "file"
    path.write_text("Łódź", "cp1250")
    assert file_access.read_text(path, "cp1250") == "Łódź"
    with pytest.raises(cgpdg.FileError, match="file cannot be decoded.*encoding="):
        file_access.read_text(path, "utf-8")
    with pytest.raises(cgpdg.FileError, match="'hex' is not an encoding"):
        file_access.read_text(path, "hex")
    path.write_bytes(gzip.compress(b"a" * 10**7))
    with pytest.raises(cgpdg.TooLargeError, match="file holds more than"):
        file_access.read_bytes(path, memory_per_byte=1e6)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(cgpdg.FileError, match="file cannot be read"):
        file_access.read_bytes(path)
