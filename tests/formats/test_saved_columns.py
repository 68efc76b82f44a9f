import contextlib
import json
import math
from pathlib import Path

import pytest
from scipy import stats

import cgpdg
from tests.formats.test_json import _slots

COLUMNS = Path(__file__).parent / "version2" / "columns.json"


def test_a_file_of_learned_columns_means_what_it_says(tmp_path):
    cgpdg.save(cgpdg.load(COLUMNS), tmp_path / "again.json")
    for net in map(cgpdg.load, (COLUMNS, tmp_path / "again.json")):
        amounts = stats.lognorm(0.5, scale=math.exp(3))
        refund = net.query()["refund"]
        assert refund.mean == pytest.approx(0.25 * amounts.mean())
        assert refund.cdf(20) == pytest.approx(0.75 + 0.25 * amounts.cdf(20))
        assert refund.quantile([0.5, 0.875]) == pytest.approx([0, amounts.median()])
        wanted = [0.75, 0.25 * amounts.pdf(20), 1e-6]
        assert net.log_prob({"refund": [0, 20, 1e5]}) == pytest.approx(list(map(math.log, wanted)))
        assert net.query()["day"].cdf("31/01/2024") == pytest.approx(stats.norm.cdf(0.5 / 3))
        assert net.query({"shop": "z"}).log_evidence == pytest.approx(math.log(0.1))
        draws = net.sample(10, seed=0)
        assert (draws["paid"] - draws["price"]).tolist() == pytest.approx([5] * 10)
        assert (draws["large"] == (draws["size"] >= 10.5)).all()
        assert net.query()["size"].cdf([9, 10]) == pytest.approx(stats.norm.cdf([-2, 1]))
        area = net.query({"size": 4})["log area"]
        assert (area.mean, area.std) == pytest.approx((2, 0.001))


@pytest.mark.filterwarnings("ignore")
def test_any_field_of_a_support_replaced_gives_answers_or_an_error(tmp_path):
    document = json.loads(COLUMNS.read_text())
    refused = 0
    for holder, key in [slot for own in document["variables"] for slot in _slots(own.get("support"))]:
        kept = holder[key]
        for value in (None, [], 0, -1, 1e300, "shop", ["shop"], {"shop": 1}):
            holder[key] = value
            (tmp_path / "model.json").write_text(json.dumps(document))
            refused += 1
            with contextlib.suppress(cgpdg.Error):
                net = cgpdg.load(tmp_path / "model.json")
                assert len(net.sample(3, seed=0)) == 3
                assert len(dict(net.query())) == 8
                refused -= 1
        holder[key] = kept
    assert refused > 50
