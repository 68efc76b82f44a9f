"""What a learner says about the model that it made."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Report:
    """How a model was fitted."""

    history: tuple[float, ...] = ()
    """The objective after each iteration, per row."""
    converged: bool = True
    """False if an iteration cap or a time limit ended the fit."""
    scores: Mapping[str, float] = field(default_factory=dict)
    """Named scores, such as the log likelihood and the BIC."""
    n_rows: int = 0
    """How many rows the model saw."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Each column that is not a variable, with the reason."""
    learned_structure: bool = False
    """Whether the arcs came from data, and so need not be causal."""
