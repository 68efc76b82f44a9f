"""Every example in the README and the docs runs, and gives what it shows.

In Python, `expression  # → text` shows how the value prints. In a console, the lines after a command are its output.
A shown number must agree to its last digit, and `...` stands for any text.
"""

import doctest
import os
import pkgutil
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


SHOWN = re.compile(r"^( *)(\S.*?)  # → (.*)$", re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
NUMBER = re.compile(r"(-?\d+(?:\.\d+|\.(?!\.))?(?:e[-+]?\d+)?)")


def agrees(shown, printed):
    if "..." in shown:
        return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    ours, theirs = NUMBER.split(shown), NUMBER.split(printed)
    same_words = [text.split() for text in ours[::2]] == [text.split() for text in theirs[::2]]
    return same_words and all(map(rounds_to, theirs[1::2], ours[1::2]))


def rounds_to(printed, shown):
    last_digit = Decimal(10) ** Decimal(shown).as_tuple().exponent
    return abs(Decimal(printed) - Decimal(shown)) <= last_digit / 2


def check(shown, value):
    assert agrees(shown, str(value)), f"The docs show\n{shown}\nbut it is\n{value}"


def test_a_wrong_value_is_caught():
    assert agrees("{'a': 0.628, 'b': 10}", "{'a': 0.62832, 'b': 9.9999}")
    assert not agrees("0.628", "0.6287")
    assert not agrees("['idle']", "['busy']")
    assert not agrees("Route ... 0.4", "Route A 0.5")


@pytest.mark.parametrize(
    "name",
    [
        "formats:read_uai_evidence",
        "genetics.fasta:read_fasta",
        "tables.files:stream_table",
        "tables.files:write_table",
        "view.explorer.server:serving",
    ],
)
def test_an_import_that_a_release_showed_still_works(name):
    assert callable(pkgutil.resolve_name(f"cgpdg.{name}"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cgpdg.core.limits._limit", None)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {"_check": check}
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            checked = SHOWN.sub(lambda line: f"{line[1]}_check({line[3]!r}, {line[2]})", text)
            exec(compile(checked, page.name, "exec"), names)
            continue
        for command, shown in COMMAND.findall(text):
            done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
            assert done.returncode == 0, f"{command}\n{done.stderr}"
            if shown.strip():
                check(shown, done.stdout)
