import re
import signal
import subprocess
import sys

import httpx
import pytest

import cgpdg
from cgpdg.cli import build
from cgpdg.inference.report import Report
from tests import models


def run(*words):
    build()(list(map(str, words)), standalone_mode=False)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], ">Route<"),
        (["ontime=no"], "Given OnTime = no"),
        (["OnTime=no", "--kind", "graph"], "flow 62.8%"),
        (["--around", "jam", "--depth", "1"], "3 of 5 variables"),
    ],
)
def test_plot_prints_svg(capfd, words, expected):
    run("plot", "delivery", *words)
    assert expected in capfd.readouterr().out


def test_plot_draws_a_sequence_and_a_learning_curve(tmp_path):
    (tmp_path / "rolls.csv").write_text("roll\n1\n6\n6\n")
    run("plot", "casino", "--table", tmp_path / "rolls.csv", "-o", tmp_path / "path.svg")
    assert "The likeliest path" in (tmp_path / "path.svg").read_text()
    cgpdg.save(models.delivery().with_report(Report((-2.0, -1.25))), tmp_path / "fitted.json")
    run("plot", tmp_path / "fitted.json", "--kind", "learning", "-o", tmp_path / "curve.svg")
    assert "Converged at -1.25" in (tmp_path / "curve.svg").read_text()


def test_explore_serves_until_it_is_interrupted():
    command = [
        sys.executable,
        "-c",
        "from cgpdg.cli import main; main()",
        "explore",
        "asia",
        "--no-browser",
        "--port=0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(
                found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+/", line))
            )
            assert httpx.post(address + "api/model", json={}, trust_env=False).json()["title"] == "asia"
            process.terminate()
            assert process.wait(60) == 128 + signal.SIGTERM
        finally:
            process.kill()
