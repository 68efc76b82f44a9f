"""Exact, fast probabilistic inference on mixed discrete and continuous data.

Each public name is imported on first use, so that `import cgpdg` loads neither Numba nor pandas.
"""

import importlib
from typing import Any

_HOMES = {
    "errors": "DataError Error FileError ImpossibleEvidenceError ModelError Notice TooLargeError",
    "evidence": "Between Likelihood OneOf",
    "limits": "set_memory_limit",
    "variables": "Continuous Discrete",
    "tables.files": "read_table",
    "inference.posterior": "Posterior",
    "inference.predictions": "Predictions",
    "inference.model": "Model",
    "graph.builder": "GraphBuilder",
    "graph.decision_graph": "DecisionGraph",
    "graph.mixture": "Mixture",
    "network.bayesian": "Network",
    "network.dag": "DAG",
    "network.distributions": "Categorical Gaussian NoisyMax",
    "network.weighting": "likelihood_weighting",
    "network.markov": "MarkovNetwork",
    "sequence": "HMM Poisson",
    "learning.fitting": "fit",
    "learning.mixtures": "learn",
    "learning.graphs": "learn_graph",
    "learning.networks": "learn_network arc_strengths",
    "learning.credibility": "credible_intervals",
    "learning.bayesian.priors": "Prior",
    "independence": "independent is_i_map is_perfect_map minimal_i_map perfect_map",
    "explanation": "rank_evidence rank_unobserved",
    "network.equivalence": "PDAG",
    "view.drawing": "plot",
    "view.explorer.server": "explore",
    "learning.sequences": "learn_hmm",
    "formats": "load read_uai_evidence save",
    "learning.surprise": "anomalies",
    "examples": "example",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'cgpdg' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"cgpdg.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
