import gzip
import itertools
import math

import numpy as np
import pytest
from Bio import AlignIO, Phylo
from Bio.Data.IUPACData import ambiguous_dna_values
from scipy.linalg import expm

import cgpdg
from cgpdg.genetics import GTR, HKY85, JC69, K80, Gamma, Phylogeny, read_alignment

TREE = "((a:0.1,b:0.2)ab:0.05,(c:0.3,d:0,e:1e-9)95:0.4,f:0.7);"
SEQUENCES = {"a": "ACGTRN-A", "b": "ACGTACyA", "c": "ATGWKC?A", "d": "AGGUBCAA", "e": "AGCTDSHA", "f": "CCGTMV-A"}


@pytest.mark.parametrize(
    ("model", "gamma", "published"),
    [
        (JC69(), None, -1992.20564),
        (K80(27.402591), None, -1856.30305),
        (HKY85(29.739445), None, -1825.21317),
        (HKY85(38.829740), Gamma(0.137064, median=True), -1789.75936),
    ],
)
def test_beasts_values_for_six_primates(data, model, gamma, published):
    folder = data / "sequences/phylogeny"
    tree = Phylogeny(folder / "primates6.nwk", folder / "primates6.fasta", model, gamma)
    assert tree.log_likelihood == pytest.approx(published, abs=1e-5)


def test_gtr_with_gamma_and_ambiguity_codes_against_enumeration():
    frequencies, gamma = np.array([0.1, 0.2, 0.3, 0.4]), Gamma(0.5, 3)
    q = np.array([[0, 1, 5, 0.5], [1, 0, 2, 7], [5, 2, 0, 0.3], [0.5, 7, 0.3, 0]]) * frequencies
    q = (q - np.diag(q.sum(axis=1))) / (frequencies @ q.sum(axis=1))
    joint = np.zeros((8, 3, 4, 4, 4))
    for site, (k, rate) in itertools.product(range(8), enumerate(gamma.rates)):
        tip = {}
        for name, length in zip("abcdef", [0.1, 0.2, 0.3, 0, 1e-9, 0.7], strict=True):
            bases = ambiguous_dna_values.get(SEQUENCES[name][site].upper().replace("U", "T"), "ACGT")
            tip[name] = expm(q * rate * length) @ [base in bases for base in "ACGT"]
        left, right = expm(q * rate * 0.05) * tip["a"] * tip["b"], expm(q * rate * 0.4) * tip["c"] * tip["d"] * tip["e"]
        joint[site, k] = np.einsum("r,rx,ry->rxy", frequencies * tip["f"] / 3, left, right)
    total = joint.sum(axis=(1, 2, 3, 4))
    rates = {"GT": 0.3, "AC": 1, "GA": 5, "AT": 0.5, "CG": 2, "ct": 7}
    tree = Phylogeny(TREE, SEQUENCES, GTR(rates, frequencies), gamma)
    assert tree.ancestors == ("node1", "ab", "node3")
    assert [tree.common_ancestor(*tips) for tips in ("ab", "cde", "ac")] == ["ab", "node3", "node1"]
    np.testing.assert_allclose(tree.site_log_likelihoods, np.log(total), rtol=1e-9)
    for name, axis in zip(tree.ancestors, "rxy", strict=True):
        expected = np.einsum(f"skrxy->s{axis}", joint) / total[:, None]
        np.testing.assert_allclose(tree.ancestral_states()[name].probabilities, expected, atol=1e-9)
    np.testing.assert_allclose(tree.site_rates(), np.einsum("skrxy,k->s", joint, gamma.rates) / total, rtol=1e-9)


def test_mean_gamma_rates_are_those_of_yang_1994():
    np.testing.assert_allclose(Gamma(0.5).rates, [0.0334, 0.2519, 0.8203, 2.8944], atol=5e-5)


def test_a_deep_tree_neither_recurses_nor_underflows():
    newick = "(" * 1199 + "t0:50" + "".join(f",t{i}:50):0.1" for i in range(1, 1200)) + ";"
    tree = Phylogeny(newick, {f"t{i}": "ACGT"[i % 4] + "A" for i in range(1200)})
    np.testing.assert_allclose(tree.site_log_likelihoods, 1200 * math.log(0.25), rtol=1e-12)


def test_a_base_that_never_occurs_has_frequency_zero():
    tree = Phylogeny("(a:0.1,b:0.2);", {"a": "AC", "b": "AA"}, HKY85(2))
    change = 1 - math.exp(-0.3 / (2 * 0.75 * 0.25))
    assert tree.log_likelihood == pytest.approx(math.log(0.75 * (1 - 0.25 * change) * 0.25 * 0.75 * change))


@pytest.mark.parametrize("format", ["nexus", "clustal", "stockholm", "phylip", "phylip-relaxed", "phylip-sequential"])
def test_every_format_gives_the_same_alignment(tmp_path, format):
    rng = np.random.default_rng(0)
    fasta = "".join(f">{name}\r\n{''.join(rng.choice(list('ACGT-R'), 130))}\r\n\r\n" for name in ("ten_letter", "b"))
    (tmp_path / "a.fa.gz").write_bytes(gzip.compress(fasta.lower().encode("utf-8-sig")))
    (tmp_path / "a.fa").write_text(fasta)
    AlignIO.convert(tmp_path / "a.fa", "fasta", tmp_path / "a.txt", format, molecule_type="DNA")
    expected, found = read_alignment(tmp_path / "a.fa.gz"), read_alignment(tmp_path / "a.txt")
    assert found.taxa == expected.taxa
    np.testing.assert_array_equal(found.codes, expected.codes)


def test_a_tree_as_nexus_or_from_biopython(tmp_path):
    (tmp_path / "t.nex").write_text("#NEXUS\nbegin trees;\ntranslate 1 a, 2 b;\ntree one = [&R] (1:0.1,2:0.2);\nend;\n")
    (tmp_path / "t.nwk").write_text("(A:0.1,\n'b':0.2);\n\n")
    trees = ["(a:0.1,b:0.2);", tmp_path / "t.nex", Phylo.read(tmp_path / "t.nwk", "newick")]
    for tree in trees:
        assert Phylogeny(tree, {"a": "A", "b": "C"}).log_likelihood == pytest.approx(math.log(-math.expm1(-0.4) / 16))


def test_paml_files(data):
    folder = data / "sequences/phylogeny"
    assert read_alignment(folder / "mtprim9.nuc").codes.shape == (9, 888)
    # phangorn's pml gives the same value.
    assert Phylogeny(folder / "brown.trees", folder / "brown.nuc").log_likelihood == pytest.approx(-4146.265472)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: Phylogeny("(a:1,chimp:1);", {"a": "A", "chump": "C"}), "absent from the alignment: 'chimp'.*'chump'"),
        (lambda: Phylogeny("(a:1,b);", {"a": "A", "b": "C"}), "branch to 'b' has no length"),
        (lambda: Phylogeny("(a:1,b:-1);", {"a": "A", "b": "C"}), "branch to 'b' has the length -1"),
        (lambda: Phylogeny("(a:1,a:1);", {"a": "A"}), "More than one tip.*'a'"),
        (lambda: Phylogeny("((a:1,b:1);", {"a": "A"}), "not valid Newick"),
        (lambda: Phylogeny("(a:1,b:1);\n(b:1,a:1);", {"a": "A"}), "holds 2 trees"),
        (lambda: Phylogeny("absent.nwk", {"a": "A"}), "absent.nwk cannot be read"),
        (lambda: Phylogeny("(a:1,b:1);", {"a": "AC", "b": "C"}), "'b' has 1 sites"),
        (lambda: Phylogeny("(a:1,b:1);", {"a": "AC", "b": "Cé"}), "'b', site 2: 'é'"),
        (lambda: Phylogeny("(a:1,b:1);", {"a": "A", "b": "C"}, "JC69"), "Give the model as"),
        (lambda: HKY85(-1), "kappa is -1"),
        (lambda: HKY85(2, [0.5] * 4), "sum to 2"),
        (lambda: GTR([1, 2, 3]), "rates of AC"),
        (lambda: Gamma(0.5, 0), "categories is 0"),
    ],
)
def test_bad_input_is_named(job, message):
    with pytest.raises(cgpdg.Error, match=message):
        job()


def test_a_sequence_that_is_not_in_the_tree_gets_a_notice():
    with pytest.warns(cgpdg.Notice, match="not used: 'c'"):
        tree = Phylogeny("(a:1,b_b:1);", {"c": "G", "a": "A", "b b": "C"}, HKY85(2))
    assert tree.frequencies.tolist() == [0.5, 0.5, 0, 0]


def test_an_impossible_site_is_named_by_its_place_in_the_alignment():
    with pytest.warns(cgpdg.Notice, match="from 0: 2\\."):
        logs = Phylogeny("(a:0,b:0);", {"a": "TTA", "b": "TTC"}).site_log_likelihoods
    assert logs.tolist() == pytest.approx([math.log(0.25), math.log(0.25), -math.inf])
