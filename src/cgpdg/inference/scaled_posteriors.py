"""A scaled variable's posterior, put together from inner answers about its flag and its Gaussian."""

from collections.abc import Iterator

import numpy as np

from cgpdg.core.arrays import Floats, Ints
from cgpdg.core.coding import flag_name
from cgpdg.core.variables import Continuous, with_flags
from cgpdg.engine.downward import FIRST_ANSWER
from cgpdg.inference.answer_layout import AnswerLayout
from cgpdg.inference.blend import Share, blended
from cgpdg.inference.coded_inference import Inference
from cgpdg.inference.components import Components
from cgpdg.inference.inward import InnerRows
from cgpdg.inference.marginal import Marginal
from cgpdg.inference.runner import mixed_moments
from cgpdg.inference.scaled_marginal import ScaledMarginal
from cgpdg.inference.scales import Scale, scales_of
from cgpdg.inference.seen_moments import scaled_moments
from cgpdg.tables.coded import Coded

_ROWS_AT_ONCE = 1024  # each may have thousands of components


def runs(coded: Coded) -> Iterator[Coded]:
    """The rows, in runs whose components fit in memory."""
    return coded.in_runs(_ROWS_AT_ONCE)


def moments(inner: Inference, coded: Coded, name: str, variable: Continuous) -> tuple[Floats, Floats]:
    """The variable's mean and variance in inner rows that are possible, and do not give it."""
    shares = _part_shares(inner, coded, name, variable)
    means, variances = np.zeros((2, *shares.shape))
    scales = scales_of(variable)
    means[len(scales) :] = _atoms(variable)[:, None]
    for i, scale in enumerate(scales):
        if (rows := np.flatnonzero(shares[i] > 0)).size:
            some = _in_range(coded.take(rows), name, variable, i)
            found = [_moments(scale, marginal) for marginal in inner.components([some], name)()]
            means[i, rows], variances[i, rows] = np.hstack(found)
    return mixed_moments(shares, means, variances)


def posteriors(
    inner: Inference, terms: InnerRows, term_shares: Floats, name: str, variable: Continuous, given: Floats
) -> Marginal:
    """The variable's posterior in a few outer rows."""
    weights = np.nan_to_num(_part_shares(inner, terms.coded, name, variable)) * term_shares
    shares = np.array([np.bincount(terms.owners, part) for part in weights], np.float64)
    scales = scales_of(variable)
    mixtures: list[Marginal] = []
    for i in range(len(scales)):
        within = weights[i] / np.where(shares[i] > 0, shares[i], 1.0)[terms.owners]
        mixtures.append(_by_owner(inner, _in_range(terms.coded, name, variable, i), name, within, terms.owners))
    shares[:, ~shares.any(axis=0)] = np.nan
    return ScaledMarginal(scales, mixtures, _atoms(variable), shares, given)


def _atoms(variable: Continuous) -> Floats:
    return np.array(variable.coding.atoms if variable.coding else (), np.float64)


def _part_shares(inner: Inference, coded: Coded, name: str, variable: Continuous) -> Floats:
    """The posterior of the ranges and the atoms, by part and row."""
    if not variable.has_flag:
        return np.ones((1, coded.n_rows))
    flag = flag_name(name)
    return inner.answers(coded, AnswerLayout({flag: with_flags({name: variable})[flag]}))[FIRST_ANSWER:]


def _in_range(coded: Coded, name: str, variable: Continuous, position: int) -> Coded:
    if not variable.has_flag:
        return coded
    fixed = coded.widened([flag_name(name)])
    fixed.column(flag_name(name))[:] = position
    return fixed


def _moments(scale: Scale, marginal: Marginal) -> Floats:
    """In closed form for Gaussians, and for any other posterior by quadrature."""
    if isinstance(marginal, Components):
        return np.array(scaled_moments(scale, marginal))
    found = np.empty((2, marginal.shape[1]))
    for row in range(marginal.shape[1]):
        values, masses = marginal.law(row).nodes(np.array([stretch.high for stretch in scale.stretches()]))
        seen = scale.outward(values)
        found[0, row] = masses @ seen
        found[1, row] = masses @ np.square(seen - found[0, row])
    return found


def _by_owner(inner: Inference, coded: Coded, name: str, weights: Floats, owners: Ints) -> Marginal:
    """The Gaussian's posterior in each outer row, from those in its terms."""
    found = list(inner.components([coded], name)())
    n_rows = int(owners[-1]) + 1
    if len(found) == 1 and n_rows == coded.n_rows:
        return found[0]
    bounds = np.cumsum([0, *(run.shape[1] for run in found)])
    spans = map(slice, bounds, bounds[1:])
    shares = [Share.of_entries(run, owners[own], weights[own], n_rows) for run, own in zip(found, spans, strict=True)]

    def answers() -> Floats:
        means, variances = np.nan_to_num(inner.answers(coded, AnswerLayout(inner.named([name])))[FIRST_ANSWER:])
        mean = np.bincount(owners, weights * means)
        return np.array([mean, np.bincount(owners, weights * (variances + np.square(means - mean[owners])))])

    return blended(shares, answers, coded.accuracy.tolerance)
