"""The bundled examples give their published values."""

import math
import subprocess
import sys

import pytest

import cgpdg
from cgpdg import example, examples
from tests import models
from tests.formats.sameness import contents

# Lauritzen (1992), page 1107: the mean and std before and after W = industrial, C = -0.9 and L = 1.1.
WASTE = {
    "E": (-3.25, 0.709, -3.9, 0.076),
    "D": (3.04, 0.77, 3.61, 0.326),
    "C": (-1.85, 0.507, -0.9, 0),
    "L": (1.48, 0.631, 1.1, 0),
    "Min": (-0.214, 0.459, 0.5, 0.1),
    "Mout": (2.83, 0.86, 4.11, 0.344),
}


def test_waste():
    before, after = example("waste").query(), example("waste").query({"W": "industrial", "C": -0.9, "L": 1.1})
    for name, published in WASTE.items():
        assert (before[name].mean, after[name].mean) == pytest.approx(published[::2], abs=0.0051)
        assert (before[name].std, after[name].std) == pytest.approx(published[1::2], abs=0.001)
    assert (after["B"]["stable"], after["F"]["intact"]) == pytest.approx((0.0122, 0.9995), abs=1e-4)


def test_delivery():
    assert contents(example("Delivery")) == contents(models.delivery())


def test_asia():
    assert example("asia").query()["dysp"]["yes"] == pytest.approx(0.4359706)


def test_lecture():
    everything = {"A": "a1", "B": "b0", "C": "c1", "D": "d0"}
    assert example("lecture").query(everything).log_evidence == pytest.approx(math.log(0.25 * 0.33 * 0.1 * 0.5))


def test_parity():
    graph = example("parity")
    assert graph.n_nodes == 17
    rows = graph.sample(50, seed=0)
    assert [["even", "odd"][sum(row[:-1]) % 2] for row in rows.to_numpy()] == list(rows["Parity"])


def test_casino():
    rolls = [int(roll) for roll in "1245526462146146136136661664661636616366163616515615115146123562344"]
    assert example("casino").log_prob({"roll": rolls}) == pytest.approx([-111.8406298])


def test_penguins():
    penguins = example("penguins")
    assert penguins["species"].value_counts().to_dict() == {"Adelie": 152, "Gentoo": 124, "Chinstrap": 68}
    assert penguins["body_mass_g"].isna().sum() == 2


def test_an_unknown_name_lists_the_examples():
    with pytest.raises(cgpdg.DataError, match=f"Did you mean 'asia'.*{examples.TABLES[0]}"):
        example("asai")


def test_the_names_and_the_loader_import_nothing_heavy():
    code = "import sys, cgpdg.examples, cgpdg.formats; assert not {'numba', 'pandas', 'msgspec'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
