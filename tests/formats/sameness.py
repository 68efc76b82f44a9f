"""Comparing models by their fields, without the code that saves them."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from cgpdg import Categorical, Gaussian, NoisyMax

FIELDS = (
    "variables all_variables report distributions parts labels members weights factors "
    "states start transition emissions"
)


def contents(value):
    """Nested lists that are equal only if every type, order and digit is."""
    if isinstance(value, np.ndarray):
        return value.shape, value.tolist()
    if dataclasses.is_dataclass(value):
        return type(value), [contents(getattr(value, f.name)) for f in dataclasses.fields(value) if f.compare]
    if isinstance(value, Mapping):
        return [(key, contents(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [contents(item) for item in value]
    if hasattr(value, "n_parameters"):
        return type(value), [contents(getattr(value, name, None)) for name in FIELDS.split()]
    return repr(value.item() if isinstance(value, np.generic) else value)


def arrays(net, name):
    """A variable's parameters, each with an axis of full length for every discrete parent, by sorted name."""
    d = net.distributions[name]
    axes = [p for p in d.parents if hasattr(net.all_variables[p], "states")]
    shape, order = [len(net.all_variables[p].states) for p in axes], np.argsort(axes).tolist()
    if isinstance(d, Gaussian):
        listed = [d.intercept, d.std, *(d.weights[p] for p in sorted(d.weights))]
        return np.array([np.broadcast_to(array, shape).transpose(order) for array in listed])
    assert isinstance(d, Categorical | NoisyMax)
    return np.broadcast_to(d.probabilities, [*shape, len(d.states)]).transpose([*order, len(order)])


def assert_same_network(got, wanted, tolerance=1e-14):
    assert contents(sorted(got.all_variables.items())) == contents(sorted(wanted.all_variables.items()))
    assert set(got.variables) == set(wanted.variables)
    assert set(got.dag.arcs) == set(wanted.dag.arcs)
    for name in wanted.all_variables:
        np.testing.assert_allclose(arrays(got, name), arrays(wanted, name), rtol=0, atol=tolerance, err_msg=name)
