"""Dask frames give what frames in memory give, on worker processes too, even if one dies."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cgpdg
from cgpdg import Categorical, Gaussian, Network

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

NET = cgpdg.example("delivery")


@pytest.fixture(scope="module")
def rows():
    rows = NET.sample(1200, seed=0)
    return rows.mask(np.random.default_rng(0).random(rows.shape) < 0.25).astype({"Jam": "string[pyarrow]"})


def lazily(rows):
    return dd.from_pandas(rows, npartitions=4)


def test_nothing_runs_until_it_is_asked_for(rows):
    frame = lazily(rows).map_partitions(lambda _: 1 / 0, meta=rows[:0])
    for result in (NET.predict(frame), NET.log_prob(frame), NET.impute(frame)):
        with pytest.raises(ZeroDivisionError):
            result.compute(scheduler="sync")


def test_targets_other_columns_and_errors(rows):
    with pytest.warns(cgpdg.Notice, match="'id'") as notices:
        filled = NET.impute(lazily(rows.assign(id=7)), joint=True).compute(scheduler="sync")
    assert len(notices) == 1
    pd.testing.assert_frame_equal(filled, NET.impute(rows, joint=True).assign(id=7))
    pd.testing.assert_frame_equal(NET.predict(lazily(rows), "Cost").compute(), NET.predict(rows, "Cost").to_frame())
    with pytest.raises(cgpdg.DataError, match="partition 3, index 1199, column 'Route': 'B' is not a state"):
        NET.log_prob(lazily(pd.DataFrame({"Route": ["A"] * 1199 + ["B"]}))).compute()


def test_every_partition_has_the_promised_types():
    net = Network(
        {"n": Categorical([1, 2], [0, 1]), "y": Gaussian(2.5, 1), "word": Categorical(["a", "b"], [0.1, 0.9])}
    )
    columns = {"n": [1, 2, 2, 2], "y": pd.array([1, 2, 3, None]), "word": pd.Categorical(["a", "a", "a", None])}
    frame = lazily(pd.DataFrame(columns))
    for result in (net.predict(frame), net.impute(frame)):
        with pytest.warns(cgpdg.Notice, match="impossible"):
            parts = dask.compute(*result.to_delayed(), scheduler="sync")
        assert all(part.dtypes.equals(result.dtypes) for part in parts)
    assert parts[-1].iloc[0].tolist() == [2, 2.5, "b"]


def test_random_fills_differ_between_partitions_and_not_between_runs():
    filled = NET.impute(lazily(pd.DataFrame({"Fuel": [np.nan] * 40})), random=True)
    assert filled.compute()["Fuel"].nunique() == 40
    pd.testing.assert_frame_equal(filled.compute(), filled.compute())


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    with (
        dask.config.set({"temporary-directory": str(tmp_path_factory.mktemp("dask"))}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster),
    ):
        yield


def with_a_death(rows, folder):
    """The rows as a Dask frame whose third partition ends the first worker that reads it."""
    mark, parent = str(folder / "died"), os.getpid()

    def read(part, partition_info=None):
        if partition_info and partition_info["number"] == 2 and os.getpid() != parent and not Path(mark).exists():
            Path(mark).touch()
            os._exit(1)
        return part

    return lazily(rows).map_partitions(read, meta=rows[:0])


@pytest.mark.usefixtures("_cluster")
def test_answers_outlive_a_worker(rows, tmp_path):
    frame = with_a_death(rows, tmp_path)
    predicted, logs, filled = dask.compute(NET.predict(frame), NET.log_prob(frame), NET.impute(frame))
    assert (tmp_path / "died").exists()
    pd.testing.assert_frame_equal(predicted, NET.predict(rows).to_frame(), rtol=1e-12)
    np.testing.assert_allclose(logs, NET.log_prob(rows), rtol=1e-12, atol=1e-12)
    pd.testing.assert_frame_equal(filled, NET.impute(rows), rtol=1e-12)


@pytest.mark.usefixtures("_cluster")
@pytest.mark.parametrize(
    "train",
    [lambda rows: cgpdg.fit(NET.dag, rows, max_iterations=4), lambda rows: cgpdg.learn(rows, members=1)],
    ids=["fit", "learn"],
)
def test_training_outlives_a_worker(train, rows, tmp_path):
    model = train(with_a_death(rows, tmp_path))
    assert (tmp_path / "died").exists()
    np.testing.assert_allclose(model.log_prob(rows), train(rows).log_prob(rows), rtol=1e-6, atol=1e-9)
