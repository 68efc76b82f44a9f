"""Rules between columns, small groups and rare values, as a user would check them."""

import numpy as np
import pandas as pd
import pytest

import cgpdg
from cgpdg import Notice

LEARNERS = [lambda rows: cgpdg.learn(rows, members=3), cgpdg.learn_graph, cgpdg.learn_network]


def learn(rows):
    return cgpdg.learn(rows, members=3)


def with_one_gap(rows, rng):
    gaps = np.eye(rows.shape[1], dtype=bool)[rng.integers(rows.shape[1], size=len(rows))]
    return rows.astype(float).mask(gaps), gaps


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_small_distinct_group(learner):
    rng = np.random.default_rng(0)
    amounts = np.r_[rng.uniform(5, 100, 1000), rng.normal(5000, 300, 10)].round(2)
    model = learner(pd.DataFrame({"kind": ["retail"] * 1000 + ["wholesale"] * 10, "amount": amounts}))
    assert model.query({"amount": 5000})["kind"]["retail"] < 0.01
    assert model.query({"kind": "retail"})["amount"].std == pytest.approx(amounts[:1000].std(), rel=0.15)
    assert model.query({"kind": "wholesale"})["amount"].mean == pytest.approx(5000, rel=0.1)


def test_a_column_that_another_settles():
    rng = np.random.default_rng(0)
    towns = rng.integers(45, size=1000)
    rows = pd.DataFrame({"town": [f"t{t}" for t in towns], "country": [f"c{t // 3}" for t in towns]})
    rows["region"] = [f"r{t // 15}" for t in towns]
    rows["income"] = towns // 3 + rng.normal(size=1000)
    model = learn(rows)
    assert len(model.sample(5000, seed=0).merge(rows.iloc[:, :3].drop_duplicates())) == 5000
    assert model.query({"country": "c10"})["income"].mean == pytest.approx(10, abs=1)
    assert np.isfinite(model.log_prob({"town": ["t0"], "country": ["c9"]})).all()


@pytest.mark.parametrize("n_items", [2, 4])
def test_items_and_their_total(n_items):
    rng = np.random.default_rng(0)
    items = np.clip(np.round(2.5 + rng.normal(size=(1000, 1)) / 2 + rng.normal(size=(1000, n_items))), 1, 4)
    rows = pd.DataFrame(items.astype(int)).add_prefix("item ").assign(total=items.sum(axis=1).astype(int))
    model = learn(rows[:700])
    holed, _ = with_one_gap(rows[700:], rng)
    assert (model.impute(holed) == rows[700:]).all(axis=None)
    draws = model.sample(3000, seed=0)
    assert (draws.iloc[:, :-1].sum(axis=1) == draws["total"]).all()
    assert draws["total"].std() == pytest.approx(rows["total"].std(), rel=0.1)


def test_amounts_and_their_total():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"price": rng.lognormal(4, 0.5, 1000).round(2), "post": rng.choice([0, 3, 5], 1000)})
    rows["discount"] = np.where(rng.random(1000) < 0.7, 0, rng.uniform(1, 9, 1000).round(2))
    rows["paid"] = (rows["price"] + rows["post"] - rows["discount"]).round(2)
    model = learn(rows[:700])
    holed, _ = with_one_gap(rows[700:], rng)
    assert ((model.impute(holed) - rows[700:]).abs().max(axis=1) < 0.005).mean() > 0.98
    draws = model.sample(3000, seed=0)
    assert ((draws["price"] + draws["post"] - draws["discount"] - draws["paid"]).abs() < 0.005).mean() > 0.99
    assert (draws["discount"] == 0).mean() == pytest.approx((rows["discount"][:700] == 0).mean(), abs=0.03)


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_flag_of_several(drop_first):
    rng = np.random.default_rng(0)
    colours = rng.choice(5, 800, p=[0.4, 0.3, 0.2, 0.09, 0.01])
    flags = pd.get_dummies(colours, "is", dtype=int, drop_first=drop_first)
    rows = flags.assign(y=colours + rng.normal(size=800) / 2)
    model = learn(rows.mask(rng.random(rows.shape) < 0.05))
    sums = model.sample(5000, seed=0)[flags.columns].sum(axis=1)
    assert set(sums) == ({0, 1} if drop_first else {1})
    assert model.query({"is_2": 1})["y"].mean == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_balance_never_passes_its_loan(learner):
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(9, 0.6, 1500).round()
    rows = pd.DataFrame({"amount": amounts, "balance": (amounts * rng.random(1500)).round()})
    model = learner(rows)
    draws = model.sample(20_000, seed=0)
    assert (draws["balance"] <= draws["amount"]).all()
    assert draws.mean().tolist() == pytest.approx(rows.mean().tolist(), rel=0.12)
    levels = np.linspace(0.1, 0.9, 9)
    assert model.query()["balance"].cdf(draws["balance"].quantile(levels)) == pytest.approx(levels, abs=0.02)
    filled = model.impute(with_one_gap(rows[:300], rng)[0], random=True, seed=0)
    assert (filled["balance"] <= filled["amount"]).all()


def people(rng, n=2000):
    rows = pd.DataFrame({"email": [f"p{i}@example.org" for i in rng.zipf(1.6, n)], "age": rng.integers(20, 70, n)})
    return rows.assign(salary=rng.lognormal(10.5, 0.4, n).round(), diagnosis=rng.choice(["no", "yes"], n))


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_rare_value_is_not_saved_and_tells_nothing(learner, tmp_path):
    rows = people(np.random.default_rng(0))
    model = learner(rows)
    cgpdg.save(model, tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    one_offs = rows.drop_duplicates("email", keep=False)
    assert len(one_offs) > 50
    assert not any(f'"{email}"' in text for email in one_offs["email"])
    assert not model.sample(5000, seed=0)["email"].isin(one_offs["email"]).any()
    assert np.ptp(model.predict(one_offs[["email"]], ["salary"])["salary"].mean) < 1e-6
    assert model.query({"email": "new@example.org"}).log_evidence == model.log_prob(one_offs[["email"]])[0]
    holed = rows.assign(email=rows["email"].mask(rows.index % 4 == 0))
    for filled in (model.impute(holed), model.impute(holed, random=True, seed=0), model.impute(holed[:20], joint=True)):
        assert filled["email"].isin(rows["email"]).all()
        assert (filled["email"] == holed["email"][: len(filled)]).mean() == 0.75


def test_the_pooled_state_is_never_an_answer():
    rng = np.random.default_rng(0)
    shops = np.where(rng.random(900) < 0.6, rng.integers(10, 400, 900), rng.integers(10, size=900))
    model = learn({"shop": [f"s{shop}" for shop in shops], "x": rng.normal(size=900)})
    assert model.query()["shop"]["(rare values)"] > 0.5
    assert model.most_probable()["shop"] in model.variables["shop"].states[:-1]
    assert model.predict({"x": [0.0]}, ["shop"]).to_frame()["shop"][0] in model.variables["shop"].states[:-1]


def test_a_column_that_does_not_help_does_no_harm():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    rows = pd.DataFrame(
        {"x": x, "y": x + rng.normal(size=3000), "shop": [f"s{s}" for s in rng.integers(800, size=3000)]}
    )
    errors = [
        np.mean(np.square(learn(some[:2000]).predict(some[2000:], ["y"])["y"].mean - rows["y"][2000:]))
        for some in (rows, rows[["x", "y"]])
    ]
    assert errors[0] < errors[1] + 0.02 * rows["y"].var()


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_stray_tells_nothing_in_a_question_either(learner):
    rng = np.random.default_rng(0)
    x = rng.normal(50, 5, 300)
    rows = pd.DataFrame({"x": np.r_[9999, x[1:]], "y": np.r_[np.nan, 2 * x[1:] + rng.normal(size=299)]})
    with pytest.warns(Notice, match="'x' runs from"):
        model = learner(rows)
    assert model.impute(rows).iloc[0].tolist() == pytest.approx([9999, model.query()["y"].mean])
    assert cgpdg.anomalies(rows, model)["score"].argmax() == 0


def test_a_number_that_a_category_settles():
    rng = np.random.default_rng(0)
    prices = rng.lognormal(3, 1, 16).round(2)
    products = rng.integers(16, size=800)
    rows = pd.DataFrame({"product": [f"p{i}" for i in products], "price": prices[products]})
    model = learn(rows.assign(margin=np.log(rows["price"]) + rng.normal(size=800) / 4))
    assert len(model.sample(3000, seed=0).merge(rows.drop_duplicates())) == 3000
    assert model.impute(rows.assign(price=np.nan)).equals(rows)
    assert model.query({"price": prices[3]})["product"]["p3"] > 0.999
    assert model.query()["price"].quantile([0, 1]).tolist() == [prices.min(), prices.max()]


def test_a_total_that_no_row_shows_in_full():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(1, 5, (600, 4))).add_prefix("item ")
    holed, _ = with_one_gap(rows.assign(total=rows.sum(axis=1)), rng)
    assert (learn(holed).impute(holed)[rows.columns] == rows).all(axis=None)
    noisy, _ = with_one_gap(rows.assign(total=rows.sum(axis=1) + rng.integers(-1, 2, 600)), rng)
    assert learn(noisy).query(dict.fromkeys(rows.columns, 2))["total"].std > 0.5


def test_a_column_of_a_few_uneven_values_is_filled_with_those_and_a_heaped_one_is_not():
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, 1500))
    levels = np.log([2, 3, 4, 5, 6, 8, 24])
    prices = np.round(50 + 10 * (z + noise), 2)
    prices[::3] = prices[::3].round(-1)
    rows = pd.DataFrame({"access": levels[np.digitize(z, np.linspace(-1.2, 1.2, 6))], "price": prices})
    rows["x"] = z + 0.7 * rng.normal(size=1500)
    filled = learn(rows).impute(rows.assign(access=np.nan, price=np.nan))
    assert filled["access"].isin(levels).all()
    assert (filled["access"] == rows["access"]).mean() > 0.3
    assert filled["price"].mod(10).eq(0).mean() < 0.3


def test_unevenly_spaced_values_are_drawn_as_often_as_they_occur():
    rng = np.random.default_rng(0)
    z = rng.normal(size=2000)
    midpoints = np.array([0.06, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.9, 1.1, 1.3, 1.5])
    rows = pd.DataFrame({"income": midpoints[np.digitize(z, np.linspace(-1.6, 1.6, 11))], "spent": 2 * z})
    model = learn(rows)
    draws = model.sample(20_000, seed=0)
    shares = draws["income"].value_counts(normalize=True)[midpoints]
    assert shares.sum() > 0.995
    assert shares.to_numpy() == pytest.approx(rows["income"].value_counts(normalize=True)[midpoints], abs=0.015)
    assert draws.corr().iloc[0, 1] == pytest.approx(rows.corr().iloc[0, 1], abs=0.04)


@pytest.mark.parametrize("decimals", [2, 10])
def test_the_few_rows_of_one_person_are_no_bound(decimals):
    salaries = np.sort(np.random.default_rng(0).normal(5e4, 1e4, 150)).round(decimals)
    salary = cgpdg.learn_network({"salary": salaries.repeat([3, *[1] * 148, 4])}).variables["salary"]
    assert (salary.low, salary.high, salary.coding.points) == (0, np.inf, ())


def test_the_value_of_one_heavy_row_is_no_heap():
    rows = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
    assert not cgpdg.learn(rows, weights=np.full(200, 30), members=1).variables["x"].coding.points


def derived(rng, n):
    """Each formula has sources of its own."""
    rows = pd.DataFrame({"wage": rng.lognormal(2, 0.5, n).round(2), "years": rng.integers(0, 40, n)})
    rows["visits"] = rng.geometric(0.1, n) - 1
    rows["metres"] = rng.normal(1.7, 0.1, n).round(2)
    rows["kg"] = (25 * rows["metres"] ** 2 + rng.normal(0, 8, n)).round(1)
    rows["price"] = rng.uniform(1, 30, n).round(2)
    rows["items"] = rng.integers(1, 6, n)
    return with_formulas(rows)


def with_formulas(rows):
    return rows.assign(
        log_wage=np.log(rows["wage"]).astype(np.float32).astype(float),
        years_squared=rows["years"] ** 2,
        log_visits=np.log1p(rows["visits"]),
        bmi=(rows["kg"] / rows["metres"] ** 2).round(1),
        paid=(rows["price"] * rows["items"]).round(2),
    )


def test_logarithms_powers_and_products(tmp_path):
    rng = np.random.default_rng(0)
    cgpdg.save(learn(derived(rng, 600)), tmp_path / "model.json")
    model = cgpdg.load(tmp_path / "model.json")
    for given in ({}, {"years_squared": 49, "paid": 12.0, "items": 3}):
        draws = model.sample(2000, given, seed=0)
        assert np.isclose(draws, with_formulas(draws), atol=1e-5).mean(axis=0).min() > 0.995  # but for ties in rounding
    fresh = derived(rng, 300)
    holed, _ = with_one_gap(fresh, rng)
    errors = (model.impute(holed) - fresh).abs().max()
    assert errors.drop(["kg", "metres", "items"]).max() < 1e-5
    assert errors["kg"] < 0.25
    answer = model.query({"years": 7})["years_squared"]
    assert (answer.mean, answer.std, answer.atoms) == (49, 0, {49: 1})
    assert model.query({"years": 7, "years_squared": cgpdg.Between(100, 200)})["years_squared"].mean > 100
    low, high = model.predict(fresh, ["log_wage"])["log_wage"].quantile([0.05, 0.95]).T
    assert 0.83 < fresh["log_wage"].between(low, high).mean() < 0.97
    assert np.max(high - low) < 1e-6


def test_a_cell_that_breaks_its_formula_is_an_anomaly():
    rng = np.random.default_rng(0)
    model = learn(derived(rng, 600))
    rows = derived(rng, 200)
    rows.loc[7, "paid"] += 1
    rows.loc[9, "log_wage"] += 0.01
    found = cgpdg.anomalies(rows, model)
    assert set(found["score"].nlargest(2).index) == {7, 9}
    assert "paid=" in found["cells"][7]
    assert (found["cells"] != "").mean() < 0.1


def test_a_quotient_a_square_of_either_sign_and_the_year_of_a_date():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"cost": rng.uniform(5, 90, 400).round(2), "n": rng.integers(1, 40, 400)})
    rows["gap"] = rng.integers(-9, 20, 400)
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, 400), unit="D")
    model = learn(rows.assign(each=rows["cost"] / rows["n"], square=rows["gap"] ** 2, year=rows["day"].dt.year))
    draws = model.sample(3000, {"square": 16}, seed=0)
    assert set(draws["gap"]) == {-4, 4}
    assert draws["each"].to_numpy() == pytest.approx(draws["cost"] / draws["n"])
    assert (draws["year"].astype(int) == draws["day"].dt.year.clip(2020, 2022)).all()


def test_an_interval_for_a_centred_copy_holds_its_value():
    scores = np.random.default_rng(0).integers(8, 37, 700) / 2
    rows = pd.DataFrame({"score": scores, "centred": scores - scores.mean()})
    model = learn(rows)
    assert rows["centred"].between(*model.predict(rows, ["centred"])["centred"].quantile([0.05, 0.95]).T).all()
    draws = model.sample(500, seed=0)
    assert draws["centred"].to_numpy() == pytest.approx(draws["score"] - scores.mean())


def test_weights_that_add_up_to_one_keep_a_pile():
    rng = np.random.default_rng(0)
    refunds = np.where(rng.random(1000) < 0.9, 0, rng.lognormal(3, 1, 1000).round(2))
    model = cgpdg.learn({"refund": refunds}, weights=np.full(1000, 0.001), members=1)
    assert model.query()["refund"].cdf(0) == pytest.approx(np.mean(refunds == 0), abs=0.01)


def test_a_pile_inside_a_term_of_a_sum():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"hours": np.where(rng.random(1500) < 0.45, 40, rng.normal(36, 8, 1500).round())})
    rows["travel"] = rng.normal(12, 3, 1500).round()
    model = learn(rows := rows.assign(away=rows["hours"] + rows["travel"]))
    draws = model.sample(20_000, seed=0)
    assert (draws["hours"] == 40).mean() == pytest.approx((rows["hours"] == 40).mean(), abs=0.015)
    assert (draws["away"] == draws["hours"] + draws["travel"]).all()
    assert model.query()["away"].mean == pytest.approx(draws["away"].mean(), abs=0.3)
    assert model.impute(with_one_gap(rows, rng)[0]).equals(rows)


def test_a_rounded_total_is_sure_once_its_terms_are_given():
    rows = pd.DataFrame(np.random.default_rng(0).normal(400, 40, (500, 2)).round(), columns=["own", "other"])
    model = learn(rows.assign(margin=rows["own"] - rows["other"]))
    table = pd.DataFrame({"own": [410, np.nan], "other": 380})
    margins = model.predict(table, ["margin"])["margin"]
    assert margins.quantile([0.01, 0.99])[0].tolist() == [30, 30]
    assert margins.std.tolist() == pytest.approx([0, 40], rel=0.2)
    assert model.query({"margin": 30, "other": 380})["own"].cdf([409, 410]).tolist() == [0, 1]


def test_a_category_that_is_a_band_of_a_number():
    def banded(rows):
        groups = np.array(["young", "prime", "older", "retired"])[np.digitize(rows["age"], [25, 45, 67])]
        return rows.assign(group=groups, direction=np.where(rows["change"] >= 0, "up", "down"))

    rng = np.random.default_rng(0)
    rows = banded(pd.DataFrame({"age": rng.integers(16, 90, 800), "change": rng.normal(size=800).round(3)}))
    model = learn(rows)
    holed = rows.mask(rng.random(rows.shape) < 0.3)
    draws = model.sample(5000, seed=0)
    for table in (draws, model.sample(500, {"group": "prime", "change": 0.001}, seed=0), model.impute(holed)):
        assert (table.astype(object) == banded(table).astype(object)).all(axis=None)
    assert (draws["age"] < 25).mean() == pytest.approx((rows["age"] < 25).mean(), abs=0.02)
    for group in ("older", cgpdg.OneOf("older", "retired")):  # evidence is never mended, even if it breaks the rule
        draws = model.sample(50, {"age": 30, "group": group}, seed=0)
        assert set(draws["group"]) <= {"older", "retired"}


def test_no_formula_or_band_is_found_where_there_is_none():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=500)
    near = {"square": x**2 * rng.lognormal(0, 0.01, 500), "log": np.log(x) + rng.normal(0, 0.001, 500)}
    model = learn(pd.DataFrame({"x": x, "high": x + rng.normal(0, 0.05, 500) > 1, **near}))
    assert not any(model.variables[name].coding.equals or model.variables[name].coding.bands for name in ("x", *near))


def test_a_count_that_starts_at_one_is_never_zero():
    counts = np.random.default_rng(0).poisson(4, 3000)
    assert learn({"trials": counts[counts > 0]}).variables["trials"].low == 1
    assert learn({"trials": counts + 20}).variables["trials"].high == np.inf
