"""scikit-learn estimators. They take mixed frames with missing cells, and treat unseen categories as missing."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgpdg.core.arguments import whole_number
from cgpdg.core.arrays import Array, Floats
from cgpdg.core.errors import DataError
from cgpdg.core.extras import require
from cgpdg.core.variables import Continuous, Discrete
from cgpdg.inference.model import Model
from cgpdg.learning.data.columns import Types, describe_columns
from cgpdg.learning.data.source import open_source
from cgpdg.learning.mixture.clustering import learn_clusters
from cgpdg.learning.mixture.learner import learn
from cgpdg.tables.encoder import has_text_states, is_missing_mark
from cgpdg.tables.frames import Frame

require("sklearn", "sklearn")

from sklearn import base  # noqa: E402
from sklearn.utils import check_random_state, multiclass, validation  # noqa: E402

__all__ = ["Classifier", "Clusterer", "Imputer", "Regressor"]


class _TableLearner(base.BaseEstimator):  # type: ignore[misc]
    """`model_` is the fitted cgpdg model. The columns of an array are named x0, x1 and so on."""

    model_: Model

    def __init__(
        self,
        types: Types | None = None,
        members: int | None = None,
        time_limit: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.types = types
        self.members = members
        self.time_limit = time_limit
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _frame(self, X: Any, fitting: bool = False) -> pd.DataFrame:
        """The features as pandas columns, under the names that they had in `fit`."""
        if not fitting:
            validation.check_is_fitted(self)
        if hasattr(X, "columns"):
            validation.validate_data(self, X, reset=fitting, skip_check_array=True)
            given = Frame(X)
            frame = pd.DataFrame({i: given.column(name) for i, name in enumerate(given.names)})
        else:
            cells = np.array(X, object) if isinstance(X, list | tuple) else X
            cells = validation.validate_data(self, cells, reset=fitting, dtype=None, ensure_all_finite="allow-nan")
            frame = pd.DataFrame(cells).infer_objects()
        return frame.set_axis(getattr(self, "feature_names_in_", [f"x{i}" for i in range(frame.shape[1])]), axis=1)

    def _types(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Features were chosen on purpose, so numbers and constants stay, even where they look like an ID."""
        kept = [n for n, cells in frame.items() if cells.notna().any() and _is_plain(cells)]
        inferred = describe_columns(frame, names=map(str, kept)).variables if kept else {}
        given = {f"x{name}" if isinstance(name, int) else name: kind for name, kind in (self.types or {}).items()}
        return {**inferred, **given}

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(1 << 31))

    def _learn(self, frame: pd.DataFrame, types: Types, **options: Any) -> Self:
        seed = self._seed()
        self.model_ = learn(frame, seed, types=types, time_limit=self.time_limit, members=self.members, **options)
        return self

    def _answer(self, frame: pd.DataFrame, name: str) -> Any:
        """The posterior of a variable that is not a feature."""
        if used := [column for column in frame if column in self.model_.variables]:
            return self.model_.predict(frame[used], [name], unknown="missing")[name]
        return self.model_.predict({name: np.full(len(frame), np.nan)})[name]


class _Supervised(_TableLearner):
    def _fit(self, frame: pd.DataFrame, y: Array, labels: Discrete | None, sample_weight: Any) -> Self:
        weights = None if sample_weight is None else np.asarray(sample_weight)
        validation.check_consistent_length(frame, y, weights)
        # A row of no weight must not shape a column's kind, states or bounds.
        if weights is not None and weights.ndim == 1 and (kept := weights != 0).any():
            frame = frame.iloc[kept]
            y = y[kept]
            weights = weights[kept]
        variable = labels or describe_columns({"y": y}, {"y": "continuous"}).variables["y"]
        self.target_ = "target"
        while any(str(name).strip().casefold() == self.target_ for name in frame):
            self.target_ += "_"
        types = self._types(frame) | {self.target_: variable}
        return self._learn(frame.assign(**{self.target_: y}), types, targets=[self.target_], weights=weights)

    def _target(self, y: Any, dtype: Any) -> Array:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        checked = validation.check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        column: Array = validation.column_or_1d(checked, warn=True)
        return column


class Classifier(base.ClassifierMixin, _Supervised):  # type: ignore[misc]
    """Predicts a class from whichever cells a row has. `types`, `members` and `time_limit` are those of `learn`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn to predict the class from any of the features. A weight is how many rows a row stands for."""
        frame = self._frame(X, fitting=True)
        labels = self._target(y, None)
        multiclass.check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        return self._fit(frame, codes, Discrete(range(len(self.classes_))), sample_weight)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each of `classes_`."""
        return np.array(self._answer(self._frame(X), self.target_).probabilities)

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class Regressor(base.RegressorMixin, _Supervised):  # type: ignore[misc]
    """Predicts a number from whichever cells a row has. `types`, `members` and `time_limit` are those of `learn`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn to predict the target from any of the features. A weight is how many rows a row stands for."""
        frame = self._frame(X, fitting=True)
        return self._fit(frame, self._target(y, np.float64), None, sample_weight)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Each row's posterior mean, and on request its standard deviation too."""
        answer = self._answer(self._frame(X), self.target_)
        return (np.array(answer.mean), answer.std) if return_std else np.array(answer.mean)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> Floats:
        """Each row's posterior quantiles, with a column for each. One number gives one value for each row."""
        return np.array(self._answer(self._frame(X), self.target_).quantile(quantiles))


class Imputer(base.OneToOneFeatureMixin, base.TransformerMixin, _TableLearner):  # type: ignore[misc]
    """Fills missing cells. `types`, `members` and `time_limit` are those of `learn`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the joint distribution of the columns."""
        frame = self._frame(X, fitting=True)
        return self._learn(frame, self._types(frame))

    def transform(self, X: Any) -> Any:
        """The same kind of table, filled. An unseen category tells nothing, and stays as it is."""
        frame = self._frame(X)
        filled = self.model_.impute(frame, unknown="missing")
        for name, variable in self.model_.variables.items():
            if not isinstance(variable, Continuous):
                cells = frame[name].dropna().unique()
                words = [cell for cell in cells if not is_missing_mark(cell) or (has_text_states(variable) and cell)]
                if unseen := [cell for cell in words if variable.find(cell) is None]:
                    filled[name] = filled[name].mask(frame[name].isin(unseen), frame[name])
        if not hasattr(X, "columns"):
            return filled.to_numpy()
        given = Frame(X)
        return given.like({label: filled[name].array for label, name in zip(given.names, filled, strict=True)})


class Clusterer(base.ClusterMixin, _TableLearner):  # type: ignore[misc]
    """Latent classes of mixed rows, numbered from the largest. With no `n_clusters`, BIC chooses how many."""

    def __init__(
        self, n_clusters: int | None = None, types: Types | None = None, restarts: int = 8, random_state: Any = 0
    ) -> None:
        self.n_clusters = n_clusters
        self.types = types
        self.restarts = restarts
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters, and put each row's in `labels_`."""
        whole_number("n_clusters", 1 if self.n_clusters is None else self.n_clusters, 1)
        whole_number("restarts", self.restarts, 1)
        frame = self._frame(X, fitting=True)
        source = open_source(frame, describe_columns(frame, self._types(frame)).variables)
        self.model_ = learn_clusters(source, self.n_clusters, self.restarts, np.random.default_rng(self._seed()))
        found = self._memberships(frame)
        self.n_clusters_ = found.shape[1]
        self.order_ = np.argsort(-np.bincount(found.argmax(axis=1), minlength=self.n_clusters_), kind="stable")
        self.labels_ = found[:, self.order_].argmax(axis=1)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each cluster."""
        return self._memberships(self._frame(X))[:, self.order_]

    def predict(self, X: Any) -> Array:
        """Each row's likeliest cluster."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def _memberships(self, frame: pd.DataFrame) -> Floats:
        return np.asarray(self._answer(frame, list(self.model_.variables)[-1]).probabilities)


def _is_plain(cells: "pd.Series[Any]") -> bool:
    """Whether a column is of numbers, or has one piece of text throughout."""
    if cells.dtype.kind in "biuf":
        return True
    filled = cells.dropna()
    return isinstance(first := filled.iloc[0], str) and not is_missing_mark(first) and bool((filled == first).all())
