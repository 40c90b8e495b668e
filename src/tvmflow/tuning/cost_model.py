"""The learned cost model: boosted trees that correct the families' analytic estimate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tvmflow.kernels import Array
from tvmflow.records import Candidate
from tvmflow.tuning.spaces import Space

Times = Mapping[Candidate, float]
_LEAST_EXAMPLES = 3
_SIMILAR_WEIGHT = 0.3
# How much worse than the best a candidate is matters only up to this factor; a failure counts as that bad.
_WORST = 4.0
_PARAMETERS = {"max_depth": 4, "eta": 0.2, "min_child_weight": 0.2, "colsample_bynode": 0.6, "base_score": 0.0}
_TREES = 30


def predict(
    space: Space[Any],
    times: Times,
    similar: Sequence[tuple[Space[Any], Times]],
    candidates: Sequence[Candidate],
    rng: np.random.Generator,
) -> Array:
    """Each candidate's log time relative to the default, learned from the task's own trials and similar tasks'."""
    prior = np.array([space.prior(candidate) for candidate in candidates])
    rows, labels, weights = [], [], []
    for source, known, weight in [(space, times, 1.0), *((*example, _SIMILAR_WEIGHT) for example in similar)]:
        ceiling = _WORST * min([1.0, *known.values()])
        for candidate, time in known.items():
            rows.append(_features(source, candidate))
            labels.append(math.log(min(time, ceiling)) - min(source.prior(candidate), math.log(ceiling)))
            weights.append(weight)
    if len(rows) < _LEAST_EXAMPLES:
        return prior

    import xgboost

    names = sorted({name for row in rows for name in row})

    def matrix(features: Sequence[Mapping[str, float]], **targets: Any) -> xgboost.DMatrix:
        return xgboost.DMatrix(
            np.array([[row.get(name, -1) for name in names] for row in features]), nthread=1, **targets
        )

    parameters = _PARAMETERS | {"nthread": 1, "seed": int(rng.integers(1 << 31)), "verbosity": 0}
    model = xgboost.train(parameters, matrix(rows, label=labels, weight=weights), _TREES)
    return np.asarray(prior + model.predict(matrix([_features(space, candidate) for candidate in candidates])))


def _features(space: Space[Any], candidate: Candidate) -> dict[str, float]:
    sizes = {f"size {name}": size for name, size in space.task.sizes.items()}
    return {**space.decisions(candidate), **sizes, "prior": space.prior(candidate)}
