"""The kernel cache, on disks as users have them."""

import importlib.util
import os
import sys
import time
from contextlib import contextmanager

import numba
import pytest

from cgpdg import Notice
from cgpdg.cli.complaints import reporting
from cgpdg.engine.simd import cache, jit
from tests.engine.processes import linux_only

SOURCE = """
from cgpdg.engine.simd.jit import kernel
from factors import FACTOR

@kernel
def scale(x):
    return FACTOR * x
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    cache._tell_once.cache_clear()
    return tmp_path / "kernels" / "cgpdg"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would. Gives its answer for 1, and whether it had to compile."""
    (tmp_path / "scaling.py").write_text(SOURCE)

    def run(factor=2):
        monkeypatch.setitem(sys.modules, "factors", type("factors", (), {"FACTOR": factor}))
        spec = importlib.util.spec_from_file_location("scaling", tmp_path / "scaling.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "scaling", module)
        jit._digest.cache_clear()
        exec(compile(SOURCE, spec.origin, "exec"), vars(module))
        return module.scale(1), bool(module.scale.stats.cache_misses)

    return run


def test_a_kernel_is_compiled_once_for_each_value_of_an_imported_constant(folder, run):
    assert [run(2), run(2), run(3), run(2)] == [(2, True), (2, False), (3, True), (2, False)]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda whole: whole[:-1], lambda whole: whole[:999] + bytes(99) + whole[1098:]]
)
def test_a_damaged_file_is_made_again(folder, run, damage):
    run()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(2, True), (2, False)]


@contextmanager
def full_disk():
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@linux_only
def test_a_full_disk_costs_a_notice_and_leaves_no_part_of_a_file(folder, run):
    with pytest.warns(Notice, match="cannot be kept in .*kernels.*NUMBA_CACHE_DIR") as notices, full_disk():
        answers = [run(), run()]
    assert answers == [(2, True), (2, True)]
    assert len(notices) == 1
    assert not list(folder.iterdir())


@pytest.mark.parametrize("is_writable", [True, False])
def test_the_command_line_promises_only_what_it_keeps(folder, run, capsys, is_writable):
    if not is_writable:
        folder.parent.touch()  # no folder can be made in a file, not even by root
    with reporting():
        assert run() == (2, True)
    said = capsys.readouterr().err
    assert ("They are kept" in said, "cannot be kept" in said) == (is_writable, not is_writable)


@linux_only
def test_a_read_only_install_uses_the_home_and_no_home_does_not_mean_the_working_folder(tmp_path, monkeypatch, run):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    (tmp_path / "install").touch()
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "install" / "cache.py"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    assert [run(), run()] == [(2, True), (2, False)]
    assert len(list((tmp_path / "home" / "cgpdg").iterdir())) == 1
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(os.path, "expanduser", str)
    monkeypatch.chdir(tmp_path)
    with pytest.warns(Notice, match="cannot be kept"):
        assert run() == (2, True)
    assert not (tmp_path / "~").exists()


def test_files_that_are_not_used_go(folder, run, monkeypatch):
    run(2), run(3)
    (other := folder / "notes.txt").touch()
    (another_kernel := folder / "scaling.scale_more.1.2.kernel").touch()
    long_ago = time.time() - 2 * cache._MOST_IDLE_SECONDS
    for file in folder.iterdir():
        os.utime(file, (long_ago, long_ago))
    assert [run(2), run(4), run(2), run(3)] == [(2, False), (4, True), (2, False), (3, True)]
    another_kernel.unlink()
    monkeypatch.setattr(cache, "_MOST_BYTES", 1.5 * max(file.stat().st_size for file in folder.iterdir()))
    for factor in range(5, 9):
        run(factor)
    assert len(list(folder.glob("*.kernel"))) == 2
    assert other.exists()


def test_other_compiler_settings_do_not_share_kernels(folder, run, monkeypatch):
    run()
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    assert run() == (2, True)
