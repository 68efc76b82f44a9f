from pathlib import Path

import pytest

import cgpdg


@pytest.fixture
def samples():
    """Small files in each tool's dialect, written for these tests."""
    return Path(__file__).parent / "samples"


@pytest.fixture
def edited(samples, tmp_path):
    """Load a sample with one piece of its text replaced."""

    def load(name, old, new):
        text = (samples / name).read_text()
        assert old in text
        path = tmp_path / Path(name).name
        path.write_text(text.replace(old, new, 1), encoding="utf-8")
        return cgpdg.load(path)

    return load
