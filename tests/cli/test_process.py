"""What only a process of its own can show."""

import signal
import subprocess
import sys
import time

import numba
import pytest

from cgpdg.cli.complaints import reporting
from cgpdg.engine.simd.cache import processor_family
from tests.cli.running import cgpdg
from tests.engine.processes import output

MAIN = "from cgpdg.cli import main; main()"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and pipes")


def started(*words, before=""):
    command = [sys.executable, "-c", before + MAIN, *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        ("--help", "numba numpy pandas"),
        ("predict --help", "numba numpy pandas"),
        ("query asia", "pandas pyarrow rich"),
        ("query delivery", "pandas scipy.special scipy.optimize"),
    ],
)
def test_commands_import_no_more_than_they_need(words, unwanted):
    before = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
    process = started(*words.split(), before=before)
    modules = process.communicate()[1].split()
    assert process.returncode == 0
    assert "cgpdg.cli" in modules
    assert not set(unwanted.split()).intersection(modules)


def test_version():
    assert cgpdg("--version").out.startswith("cgpdg 0.")


def test_compiling_is_announced_once_and_only_when_it_happens(capsys):
    double = numba.njit(lambda x: 2 * x)
    for expected in (1, 0):
        with reporting():
            double(1), double(1.0)
        assert capsys.readouterr().err.count("Compiling") == expected


def test_a_first_run_gives_the_same_answer_and_later_runs_find_machine_code(tmp_path, monkeypatch):
    words = "separated", "asia", "tub", "lung", "--given", "dysp"
    expected = cgpdg(*words).out
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    out, err = started(*words).communicate()
    assert (out, "in the background" in err) == (expected, True)
    for _ in range(3000):
        if not any(tmp_path.glob("*/claim.*")):
            break
        time.sleep(0.1)
    assert [path.name.split(".")[3] for path in tmp_path.glob("*/*")] == ["bounce"]
    assert started(*words).communicate() == (expected, "")


def test_a_first_query_needs_neither_a_compiler_nor_a_disk(tmp_path, monkeypatch):
    words = "query", "waste", "F=intact", "C=-0.9"
    expected = cgpdg(*words).out
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    assert "mean" in expected
    assert started(*words).communicate() == (expected, "")
    refusal = cgpdg("compile")
    assert (refusal.status, "NUMBA_CACHE_DIR" in refusal.err) == (1, True)


def test_kernels_for_the_family_serve_this_processor(tmp_path):
    family = processor_family()
    program = f"""
        import sys
        from cgpdg.cli.commands.compile import _aim_at
        if sys.argv[1:]:
            _aim_at({family!r} if sys.argv[1] == "family" else None)
        import numpy as np
        from cgpdg.tables.grouping import look_up
        look_up(np.zeros(1, int), np.arange(2), out := np.zeros(1, int))
        print(out[0], "compiled" if look_up.stats.cache_misses else "loaded")
    """
    said = [output(program, *words, NUMBA_CACHE_DIR=tmp_path) for words in (["family"], [], ["native"])]
    assert said == ["1 compiled\n", "1 loaded\n", "1 compiled\n"]


@posix_only
def test_a_closed_pipe_ends_quietly():
    with started("sample", "delivery", "-n", 10**9, "--memory-limit", "1MB") as process:
        assert process.stdout.readline() == "Route,Jam,OnTime,Fuel,Cost\n"
        process.stdout.close()
        assert [line for line in process.stderr if not line.startswith("Compiling")] == []


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_quietly_and_leaves_the_old_file(stop, tmp_path):
    (path := tmp_path / "rows.csv").write_text("old")
    # A shell starts its background jobs with Ctrl-C ignored.
    before = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    with started("sample", "delivery", "-n", 10**8, "-o", path, "--memory-limit", "1MB", before=before) as process:
        while process.poll() is None and max(file.stat().st_size for file in tmp_path.iterdir()) < 10_000:
            time.sleep(0.02)
        process.send_signal(stop)
        assert [line for line in process.stderr if not line.startswith("Compiling")] == []
    assert process.returncode == 128 + stop
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
