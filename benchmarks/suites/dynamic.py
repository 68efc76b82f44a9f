"""Dynamic networks beside statsmodels, dynamax and pyAgrum. Ours starts from a frame, and reads every answer."""

import os

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from benchmarks.harness import best_time, data, pinned, print_table, timed
from cgpdg import HMM, Categorical, DynamicNetwork, Gaussian

# State variables, seen columns, sequences, their length, the share of missing rows, and the target.
KALMAN = {
    "long-2": (2, 1, 1, 100_000, 0, 3),
    "long-10": (10, 5, 1, 20_000, 0, 3),
    "long-40": (40, 20, 1, 5_000, 0, 3),
    "short-2": (2, 1, 10_000, 50, 0, 10),
    "short-10": (10, 5, 10_000, 50, 0, 10),
    "short-40": (40, 20, 10_000, 10, 0, 10),
    "gaps-2": (2, 1, 1, 100_000, 0.1, ""),
    "gaps-10": (10, 5, 1, 20_000, 0.1, ""),
    "gaps-40": (40, 20, 1, 2_000, 0.1, ""),
    "short-gaps-10": (10, 5, 2_000, 50, 0.1, ""),
}
CHAINS = {"1-chain": 1, "3-chains": 3, "6-chains": 6, "10-chains": 10}
DISCRETE_STEPS = 1000
MOST_FOR_PYAGRUM = 3  # building its network takes minutes for more
STATSMODELS_SEQUENCES = 100  # it takes them one at a time, so its time for these is scaled up
BUDGET = 0.3


def state_space(n, p):
    """A stable system with dense matrices, and the same as a dynamic network."""
    rng = np.random.default_rng(n)
    transition = 0.95 * np.linalg.qr(rng.normal(size=(n, n)))[0]
    design = rng.normal(size=(p, n))
    states, earlier = [f"x{i}" for i in range(n)], [f"x{i}[-1]" for i in range(n)]
    step = {
        x: Gaussian(0, 0.5, dict(zip(earlier, row, strict=True)), earlier)
        for x, row in zip(states, transition, strict=True)
    }
    step |= {f"y{j}": Gaussian(0, 1, dict(zip(states, row, strict=True)), states) for j, row in enumerate(design)}
    return transition, design, DynamicNetwork(step, dict.fromkeys(states, Gaussian(0, 1)))


def statsmodels_smoother(transition, design, values):
    from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV, KalmanSmoother

    p, n = design.shape
    matrices = {"design": design, "obs_cov": np.eye(p), "transition": transition, "state_cov": 0.25 * np.eye(n)}
    peer = KalmanSmoother(p, n, selection=np.eye(n), smoother_output=SMOOTHER_STATE | SMOOTHER_STATE_COV, **matrices)
    peer.initialize_known(np.zeros(n), np.eye(n))
    peer.bind(values)
    found = peer.smooth()
    return found.smoothed_state.T, found.smoothed_state_cov.diagonal()


def dynamax_smoother(transition, design, values):
    """Compiled beforehand, and mapped over the sequences, which then share their covariances."""
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.linear_gaussian_ssm import lgssm_smoother
    from dynamax.linear_gaussian_ssm.inference import make_lgssm_params

    p, n = design.shape
    matrices = np.zeros(n), np.eye(n), transition, 0.25 * np.eye(n), design, np.eye(p)
    parameters = make_lgssm_params(*map(jax.numpy.asarray, matrices))

    def one(parameters, rows):
        found = lgssm_smoother(parameters, rows)
        return found.smoothed_means, found.smoothed_covariances.diagonal(0, 1, 2)

    batch = jax.numpy.asarray(values if len(values) > 1 else values[0])
    compiled = jax.jit(jax.vmap(one, (None, 0)) if len(values) > 1 else one).lower(parameters, batch).compile()
    return lambda: jax.block_until_ready(compiled(parameters, batch))


def kalman(case):
    n, p, n_sequences, length, missing, target = KALMAN[case]
    transition, design, model = state_space(n, p)
    by = "sequence" if n_sequences > 1 else None
    columns = [f"y{j}" for j in range(p)]
    table = model.sample(length, seed=0, sequences=n_sequences)[["sequence"] * bool(by) + columns]
    table.loc[np.random.default_rng(0).random(len(table)) < missing, columns] = np.nan
    values = np.ascontiguousarray(table[columns]).reshape(n_sequences, length, p)

    def ours():
        smoothed = model.smooth(table, by)
        return [(smoothed[f"x{i}"].mean, smoothed[f"x{i}"].variance) for i in range(n)]

    ours()
    seconds, answer = best_time(ours, BUDGET)
    answer = np.transpose(answer, (1, 2, 0))
    some = values[:STATSMODELS_SEQUENCES]
    statsmodels_smoother(transition, design, some[0, :2])
    slow, expected = best_time(lambda: [statsmodels_smoother(transition, design, rows) for rows in some], BUDGET)
    assert_allclose(answer[:, : len(some) * length], np.concatenate(expected, axis=1), atol=1e-6)
    times = [slow * n_sequences / len(some)]
    if not missing:  # dynamax takes no gaps
        fast, expected = best_time(dynamax_smoother(transition, design, values), BUDGET)
        assert_allclose(answer, np.reshape(expected, answer.shape), atol=1e-6)
        times.append(fast)
    return case, seconds * 1e3, times[0] * 1e3, "" if missing else times[1] * 1e3, min(times) / seconds, target


def hamilton_model(stay, means, std, weights):
    """Growth is autoregressive about its regime's mean. The first four rows have no bearing on the regimes."""
    regimes = ["regime", *(f"regime[-{k}]" for k in range(1, 5))]
    lags = {f"growth[-{k}]": weight for k, weight in enumerate(weights, 1)}
    grid = np.array(means)[np.indices([2] * 5)]
    transition = np.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
    leaving = transition[[1, 0], [0, 1]]
    return DynamicNetwork(
        {
            "regime": Categorical(["low", "high"], transition, ["regime[-1]"]),
            "growth": Gaussian(grid[0] - np.tensordot(weights, grid[1:], 1), std, lags, [*regimes, *lags]),
        },
        {"regime": Categorical(["low", "high"], leaving / leaving.sum()), "growth": Gaussian(0, 1)},
    )


def hamilton():
    from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

    stay, means, std = (0.754673, 1 - 0.095915), (-0.358811, 1.163516), np.exp(-0.262658)
    weights = [0.013486, -0.057521, -0.246983, -0.212923]
    model = hamilton_model(stay, means, std, weights)
    parameters = np.array([stay[0], 1 - stay[1], *means, std**2, *weights])
    tables = pd.read_csv(data() / "dynamic/hamilton_gnp.csv")[["growth"]], model.sample(100_000, seed=0)[["growth"]]
    for table in tables:
        peer = MarkovAutoregression(table["growth"].to_numpy(), 2, 4, switching_ar=False)
        model.smooth(table)
        seconds, answer = best_time(lambda table=table: model.smooth(table)["regime"].probabilities, BUDGET)
        other, _ = best_time(lambda peer=peer: peer.smooth(parameters).smoothed_marginal_probabilities, BUDGET)
        raw, expected = best_time(lambda peer=peer: peer.smooth(parameters, return_raw=True), BUDGET)
        assert_allclose(answer[4:], expected.smoothed_marginal_probabilities.T, atol=1e-8)
        yield len(table), seconds * 1e3, other * 1e3, other / seconds, raw * 1e3, raw / seconds, 5


def coupled_chains(n):
    """Binary chains in a ring, each of which follows itself and its neighbour, and has a noisy reading."""
    rng = np.random.default_rng(n)
    step, first = {}, {}
    for i in range(n):
        parents = list(dict.fromkeys([f"x{i}[-1]", f"x{(i - 1) % n}[-1]"]))
        step[f"x{i}"] = Categorical([0, 1], rng.dirichlet([1, 1], [2] * len(parents)), parents)
        step[f"y{i}"] = Categorical([0, 1, 2], rng.dirichlet([1, 1, 1], 2), [f"x{i}"])
        first[f"x{i}"] = Categorical([0, 1], [0.5, 0.5])
    return DynamicNetwork(step, first)


def discrete(case):
    """pyAgrum is given the unrolled network for nothing.

    The readings' probability underflows there, so it gets them as likelihoods, scaled to a product near 1.
    """
    import pyagrum as gum

    model = coupled_chains(CHAINS[case])
    hidden = [name for name in model.variables if name[0] == "x"]
    table = model.sample(DISCRETE_STEPS, seed=0).drop(columns=hidden)

    def ours():
        smoothed = model.smooth(table)
        return [smoothed[name].probabilities for name in hidden]

    ours()
    seconds, answer = best_time(ours, BUDGET)
    if CHAINS[case] > MOST_FOR_PYAGRUM:
        return case, seconds * 1e3, "not run", "", 100
    chains = DynamicNetwork({name: model.distributions[name] for name in hidden}, model.first)
    net = gum.BayesNet()
    for name, distribution in chains.unroll(DISCRETE_STEPS).distributions.items():
        net.add(gum.RangeVariable(name, "", 0, len(distribution.states) - 1))
        for parent in reversed(distribution.parents):
            net.addArc(parent, name)
        net.cpt(name).fillWith(distribution.probabilities.ravel().tolist())

    scale = np.exp(-model.log_prob(table)[0] / table.size)
    evidence = {
        f"x{name[1:]}[{t}]": (scale * model.distributions[name].probabilities[:, cell]).tolist()
        for name in table
        for t, cell in enumerate(table[name])
    }

    def peer():
        inference = gum.LazyPropagation(net)
        inference.setNumberOfThreads(int(os.environ["NUMBA_NUM_THREADS"]))
        inference.setEvidence(evidence)
        inference.makeInference()
        return [[inference.posterior(f"{name}[{t}]").tolist() for t in range(DISCRETE_STEPS)] for name in hidden]

    other, expected = timed(peer)
    assert_allclose(answer, expected, atol=1e-9)
    return case, seconds * 1e3, other * 1e3, other / seconds, 100


def trackers():
    models = {
        "Kalman, 2 states": (state_space(2, 1)[2], "x0", ["y0"]),
        "HMM, 2 states": (
            HMM([0, 1], [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], {"y": Gaussian([0, 1], 1)}),
            "state",
            ["y"],
        ),
        "3 coupled chains": (coupled_chains(3), "x0", ["y0", "y1", "y2"]),
        "Hamilton": (hamilton_model((0.75, 0.9), (-0.4, 1.2), 0.8, [0.1, 0, -0.2, -0.2]), "regime", ["growth"]),
    }
    for label, (model, name, columns) in models.items():
        rows = model.sample(100, seed=0)[columns].to_dict("records")
        tracker = model.tracker()

        def updates(tracker=tracker, rows=rows, name=name):
            return [tracker.update(row)[name] for row in rows]

        updates()
        assert_allclose([tracker.log_prob], model.log_prob(pd.DataFrame(rows)))
        yield label, best_time(updates, BUDGET)[0] / len(rows) * 1e6, 50


@pinned()
def run(wanted):
    header = ["Case", "cgpdg, ms", "statsmodels, ms", "dynamax, ms", "Faster peer ÷ cgpdg", "Target"]
    print_table("Kalman smoothing", header, map(kalman, filter(wanted, KALMAN)))
    if wanted("hamilton"):
        header = ["Steps", "cgpdg, ms", "statsmodels, ms", "÷ cgpdg", "With return_raw, ms", "÷ cgpdg", "Target"]
        print_table("Smoothing Hamilton's model", header, hamilton())
    header = ["Case", "cgpdg, ms", "pyAgrum, ms", "pyAgrum ÷ cgpdg", "Target"]
    print_table("Smoothing 1,000 steps of discrete chains", header, map(discrete, filter(wanted, CHAINS)))
    if wanted("tracker"):
        print_table("One update of a tracker, with an answer read", ["Model", "µs", "Target"], trackers())
