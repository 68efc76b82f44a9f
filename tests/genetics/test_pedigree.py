import itertools
import math
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import cgpdg
from cgpdg.genetics import Locus, Pedigree, read_loci, read_pedigree

COLUMNS = ["person", "father", "mother", "sex", "affection", "marker"]
# A brother and a sister have two children.
INBRED = [
    ("gf", None, None, "M", "no", "1/1"),
    ("gm", None, None, "F", None, None),
    ("f", "gf", "gm", "M", "yes", "?"),
    ("m", "gf", "gm", "F", "no", "1/2"),
    ("son", "f", "m", "M", "yes", "2/2"),
    ("girl", "f", "m", "F", "no", "0/1"),
]
RISKS, SHARES = [0.02, 0.3, 0.9], {"1": 0.5, "2": 0.3, "3": 0.15, "4": 0.05}


def pedigree(rows):
    return Pedigree(pd.DataFrame(rows, columns=COLUMNS[: len(rows[0])]))


def enumerated(theta, x_linked, shares, rows=INBRED):
    """The weight of every assignment of haplotypes to the rows, whose genotypes at the trait are the keys."""
    population = {(d, m): (0.1 if d else 0.9) * share for d in (0, 1) for m, share in shares.items()}

    def passed(haplotypes):
        if haplotypes is None:
            return population.items()
        a, b = haplotypes[0], haplotypes[-1]
        return [(a, (1 - theta) / 2), (b, (1 - theta) / 2), ((a[0], b[1]), theta / 2), ((b[0], a[1]), theta / 2)]

    cases = {(): 1.0}
    for i, (_, father, mother, sex, ill, typed) in enumerate(rows):
        grown = defaultdict(float)
        for case, weight in cases.items():
            known = dict(zip([row[0] for row in rows[:i]], case, strict=True))
            parents = [mother] if x_linked and sex == "M" else [father, mother]
            for draws in itertools.product(*(passed(known.get(parent)) for parent in parents)):
                own = tuple(haplotype for haplotype, _ in draws)
                alleles, risk = sorted([own[0][1], own[-1][1]]), RISKS[own[0][0] + own[-1][0]]
                if typed in (None, "?", "/".join(alleles)) or (typed == "0/1" and "1" in alleles):
                    seen = {"yes": risk, "no": 1 - risk, None: 1}[ill]
                    grown[(*case, own)] += weight * seen * math.prod(p for _, p in draws)
        cases = grown
    return cases


@pytest.mark.parametrize("x_linked", [False, True])
def test_an_inbred_family_against_enumeration(x_linked):
    trait, marker = Locus.disease(0.1, RISKS, x_linked=x_linked), Locus("marker", SHARES, x_linked=x_linked)
    family = pedigree(INBRED)
    linked, free = (enumerated(theta, x_linked, {"1": 0.5, "2": 0.3, "other": 0.2}) for theta in (0.1, 0.5))
    log_linked, total = math.log(sum(linked.values())), sum(free.values())
    assert family.log_likelihood(trait, marker, 0.1) == pytest.approx(log_linked, rel=1e-10)
    assert family.log_likelihood(trait) + family.log_likelihood(marker) == pytest.approx(math.log(total), rel=1e-10)
    lod = family.lod_scores(trait, [marker], [0.1]).loc["marker", 0.1]
    assert lod == pytest.approx(log_linked / math.log(10) - math.log10(total), abs=1e-10)
    posterior = family.network(trait, marker, 0.1).query(family.evidence(trait) | family.evidence(marker))
    assert posterior.log_evidence == pytest.approx(log_linked, rel=1e-10)
    carriers = [sum(w for case, w in free.items() if any(d for d, _ in case[i])) / total for i in range(6)]
    np.testing.assert_allclose(family.carriers(trait), carriers, rtol=1e-10)


def test_an_autosomal_trait_and_a_marker_on_the_x_against_enumeration():
    family = Pedigree(pd.DataFrame(INBRED, columns=COLUMNS), {"marker": "X"})
    shares = {"1": 0.5, "2": 0.3, "other": 0.2}
    no_marker = [(*row[:5], None) for row in INBRED]
    no_trait = [(*row[:4], None, row[5]) for row in INBRED]
    at_trait = sum(enumerated(0.5, False, {"1": 1}, no_marker).values())
    at_marker = sum(enumerated(0.5, True, shares, no_trait).values())
    expected = math.log(at_trait * at_marker)
    trait = Locus.disease(0.1, RISKS)
    marker = Locus("marker", SHARES)
    assert family.log_likelihood(trait, marker, 0.1) == pytest.approx(expected, rel=1e-10)
    posterior = family.network(trait, marker, 0.1).query(family.evidence(trait) | family.evidence(marker))
    assert posterior.log_evidence == pytest.approx(expected, rel=1e-10)
    on_x = Locus.disease(0.1, RISKS, chromosome="X")
    linked = math.log(sum(enumerated(0.1, True, shares).values()))
    assert family.log_likelihood(on_x, marker, 0.1) == pytest.approx(linked, rel=1e-10)


def test_the_healthy_sibling_of_a_recessive_case_is_a_carrier_two_times_in_three():
    rows = [("f", 0, 0, 1, 1), ("m", 0, 0, 2, 1), ("ill", "f", "m", 1, 2), ("well", "f", "m", 0, 1)]
    table = pedigree(rows).genotypes(Locus.disease(0.01, [0, 0, 1]))
    np.testing.assert_allclose(table.loc["1", "well"], [1 / 3, 2 / 3, 0])


def test_healthy_sons_lower_the_risk_of_a_carriers_daughter():
    rows = [("gm", 0, 0, "F", "+/D"), ("gf", 0, 0, "M", "no"), ("m", "gf", "gm", "F", "no")]
    rows += [(f"son{i}", 0, "m", "M", "no") for i in range(3)]
    risks = pedigree(rows).carriers(Locus.disease(1e-4, [0, 0, 1], x_linked=True))
    assert risks["1", "m"] == pytest.approx(1 / 9)


def test_identical_twins_share_a_genotype():
    rows = {"id": [1, 2, 3, 4], "Father": [None, None, 1, 1], "Mother": [None, None, 2, 2], "Twin": [0, 0, 7, 7]}
    family = Pedigree(rows | {"m": ["A/B", "A/B", "A/A", None]})
    assert family.genotypes("m").loc[("1", "4"), "A/A"] == pytest.approx(1)


def test_the_radin_scores(data):
    folder = data / "sequences/pedigree"
    with pytest.warns(cgpdg.Notice, match="swapped"):
        families = read_pedigree(folder / "radin_pedigree.csv")
    with pytest.warns(cgpdg.Notice, match="'RH'.*sum to 0.97"):
        loci = read_loci(folder / "radin_loci.csv", folder / "radin_phenotypes.csv")
    scores = families.lod_scores(loci["RADIN"], [loci["PGM1"], loci["RH"]])
    for row in pd.read_csv(folder / "radin_lod.csv").itertuples():
        assert scores.loc[row.Marker, row.XXtheta] == pytest.approx(row.LodScore, abs=1e-9)
    assert families.log_likelihood(loci["RADIN"], loci["PGM1"], 0.2) == pytest.approx(-179.28896, abs=1e-5)
    assert families.log_likelihood(loci["RADIN"], loci["RH"], 0.15) == pytest.approx(-175.32408, abs=1e-5)


def test_a_scan_agrees_with_each_markers_own_network(data):
    family, trait = read_pedigree(data / "sequences/pedigree/dominant.ped"), Locus.disease(1e-5, [0, 1, 1])
    with pytest.warns(cgpdg.Notice, match="Family '1' has a Mendelian inconsistency at 'M224'"):
        scores = family.lod_scores(trait, thetas=[0.05])[0.05]
    assert len(scores) == 650
    assert math.isnan(scores["M224"])
    for marker in ("M1", scores.idxmax(), "M650"):
        given = family.evidence(trait) | family.evidence(marker)
        linked, free = (family.network(trait, marker, theta).query(given).log_evidence for theta in (0.05, 0.5))
        assert scores[marker] == pytest.approx((linked - free) / math.log(10), abs=1e-9)


def test_ped_files_as_people_write_them(tmp_path):
    clean = "F a 0 0 1 2 A C\nF b 0 0 2 1 C C\nF c a b 1 2 A C\nF d a b 2 1 C C\nF e a b 0 -9 0 0\n"
    (tmp_path / "plink.ped").write_text(clean)
    (tmp_path / "plink.map").write_text("1 rs7 0 1000\n")
    messy = "# made by hand\nFID IID PAT MAT SEX PHENO rs7\n\n" + clean.replace(" C\n", "/C\r\n").replace(" ", "\t")
    (tmp_path / "MESSY.PED").write_text(messy, encoding="utf-8-sig")
    for name, marker in (("plink.ped", "rs7"), ("MESSY.PED", "M1")):
        scores = read_pedigree(tmp_path / name).lod_scores(Locus.disease(1e-12, [0, 1, 1]))
        assert scores.loc[marker, 0.1] == pytest.approx(math.log10(2 * (0.9**2 + 0.1**2)))
    (tmp_path / "short.ped").write_text(clean + "F f a b 1 1\n")
    with pytest.raises(cgpdg.FileError, match="line 6 has 6 fields"):
        read_pedigree(tmp_path / "short.ped")


def test_a_mendelian_inconsistency_names_the_family():
    trio = [("f", 0, 0, "1/1"), ("m", 0, 0, "1/2"), ("c", "f", "m", "1/2")]
    rows = [("Lee", *row) for row in trio] + [("Ito", *row) for row in [*trio, ("d", "f", "m", "2/2")]]
    families = Pedigree(pd.DataFrame(rows, columns=["FID", "IID", "PAT", "MAT", "m1"]).assign(affection=None))
    trait = Locus.disease(0.01, [0, 1, 1])
    for job in (families.genotypes, families.log_likelihood, lambda marker: families.lod_scores(trait, marker)):
        with pytest.raises(cgpdg.ImpossibleEvidenceError, match="Family 'Ito'.* at 'm1'.*any one of 'f', 'd'"):
            job("m1")


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: pedigree([("a", "bob", 0), ("rob", 0, 0)]), "the father of 'a': 'bob' is not.*'rob'"),
        (lambda: pedigree([("a", 0, 0), ("a", 0, 0)]), "lists 'a' twice"),
        (lambda: pedigree([("a", "b", 0), ("b", "a", 0)]), "their own ancestor"),
        (lambda: pedigree([("a", "b", "b"), ("b", 0, 0)]), "'b' is male, and the mother of 'a'"),
        (lambda: pedigree([("a", 0, 0, "boy")]), "'boy' is not a sex"),
        (lambda: Pedigree({"person": [1]}), "no column for 'father', 'mother'"),
        (lambda: pedigree([("a", 0, 0, 0, 2)]).carriers(Locus.disease(0.1, RISKS, x_linked=True)), "'a' has no sex"),
        (lambda: pedigree([("a", 0, 0, 0, "ill")]).carriers(Locus.disease(0.1, RISKS)), "person 'a'.*'ill' is not"),
        (lambda: pedigree(INBRED).genotypes(Locus("marker", {1: 1})), "person 'm'.*'2' is not a known allele"),
        (lambda: pedigree(INBRED).genotypes("affection"), "Describe it by a Locus"),
        (lambda: pedigree(INBRED).genotypes("markr"), "Did you mean 'marker'"),
        (lambda: pedigree(INBRED).lod_scores(Locus.disease(0.1, RISKS), thetas=[0.7]), "from 0 to 0.5"),
        (lambda: Locus("m", {"A": 0.2, "B": 0.3}), "sum to 0.5"),
        (lambda: Locus.disease(0.1, [0, 2, 1]), "three penetrances"),
    ],
)
def test_bad_input_is_named(job, message):
    with pytest.raises(cgpdg.Error, match=message):
        job()


SIBLINGS = {"person": list("fmab"), "father": [None, None, "f", "f"], "mother": [None, None, "m", "m"]}


@pytest.mark.parametrize("twin", [[False] * 4, ["no"] * 4, [None, None, "DZ", "DZ"]])
def test_saying_no_to_twins_does_not_make_twins(twin):
    pedigree = Pedigree(SIBLINGS | {"twin": twin, "affection": ["no", "no", "yes", "Unknown"]})
    assert pedigree.genotypes(Locus.disease(0.01, [0, 0, 1]))["D/D"]["1", "b"] == pytest.approx(0.25)


def test_affection_coded_as_zero_and_one_gets_a_notice():
    with pytest.warns(cgpdg.Notice, match="nobody is affected"):
        Pedigree(SIBLINGS | {"affection": [0, 0, 1, None]})


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("a,NA,NA\nb,NA,NA\nc,a,b", ["c", "a", "b"]),
        ("1.1,,\n1.2,,\n1.10,1.1,1.2", ["1.10", "1.1", "1.2"]),
        ("1,,\n2,,\n3,1.0,2.0", ["3", "1", "2"]),
    ],
)
def test_names_that_look_like_numbers(tmp_path, lines, expected):
    (tmp_path / "family.csv").write_text(f"person,father,mother\n{lines}\n")
    assert list(read_pedigree(tmp_path / "family.csv").families["1"][expected[0]][:3]) == expected


@pytest.mark.filterwarnings("error")
def test_a_table_from_r_has_na_for_what_is_not_known(tmp_path):
    (tmp_path / "a.csv").write_text("id,dad,mom,affection,m\n1,NA,NA,1,1/2\n2,NA,NA,NA,NA\n3,1,2,2,1/1\n")
    trio = read_pedigree(tmp_path / "a.csv")
    assert trio.carriers(Locus.disease(0.01, [0, 0, 1])).tolist() == pytest.approx([1, 1, 1])
    assert trio.carriers("m", 1).tolist() == pytest.approx([1, 1, 1])


def test_an_allele_that_is_listed_twice_is_refused(tmp_path):
    (tmp_path / "loci.csv").write_text("Locus,Allele,Frequency\nM,A,0.05\nM,B,0.5\nM,A,0.45\n")
    with pytest.raises(cgpdg.FileError, match="allele 'A' of 'M' twice"):
        read_loci(tmp_path / "loci.csv")
