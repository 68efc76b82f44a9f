"""The two kinds of member that compete on held-out rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    """How members are trained. A rate is Adam's step, in the columns' standard deviations or in logits."""

    is_linear: bool
    """Whether the classes come in clusters that differ only by their tilts."""
    n_steps: int
    joint_weight: float
    """Of the features' own likelihood, beside the targets' conditional one."""
    gate_rate: float
    """For one class's distribution of the features, or one cluster's."""
    expert_rate: float
    """For one class's distribution of a target."""
    shared_rate: float
    """For what the classes' targets share."""
    stiffness: float
    """The penalty for leaving the linear model's slopes."""


# Clusters do not move a linear member's answers on whole rows, so they are free to describe the features well.
LINEAR = Style(True, 100, joint_weight=0.3, gate_rate=0.05, expert_rate=0.0, shared_rate=0.003, stiffness=30.0)
FLEXIBLE = Style(False, 400, joint_weight=0.005, gate_rate=0.12, expert_rate=0.1, shared_rate=0.025, stiffness=1.0)
