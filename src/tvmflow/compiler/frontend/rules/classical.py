"""Operators of the ai.onnx.ml domain that take and give plain numbers."""

import math

import numpy as np
import onnx

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.values import Array, Value

# By a branch's mode, whether it holds for a feature that is below, at and above its threshold.
_HOLDS = np.array([(1, 1, 0), (1, 0, 0), (0, 1, 1), (0, 0, 1), (0, 1, 0), (1, 0, 1), (0, 1, 0)], bool)
_MEMBERSHIP = 6
_AVERAGE, _SUM, _MINIMUM, _MAXIMUM = range(4)


@rule("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(g: Graph, x: Value, indices: Value) -> Value:
    chosen = g.within(indices, 0, x.shape[-1] - 1).reshape(indices.size)
    return g.op("Gather", x.reshape(1, x.size) if x.rank == 1 else x, chosen, axis=-1)


@rule("ai.onnx.ml.Binarizer")
def binarizer(g: Graph, x: Value, *, threshold: float = 0.0) -> Value:
    return g.op("Greater", x if x.dtype.kind == "f" else x.cast(np.float64), threshold).cast(x.dtype)


@rule("ai.onnx.ml.TreeEnsemble")
def tree_ensemble(
    g: Graph,
    x: Value,
    *,
    leaf_targetids: list[int],
    leaf_weights: onnx.TensorProto,
    nodes_falseleafs: list[int],
    nodes_falsenodeids: list[int],
    nodes_featureids: list[int],
    nodes_modes: onnx.TensorProto,
    nodes_splits: onnx.TensorProto,
    nodes_trueleafs: list[int],
    nodes_truenodeids: list[int],
    tree_roots: list[int],
    n_targets: int,
    aggregate_function: int = _SUM,
    membership_values: onnx.TensorProto | None = None,
    nodes_hitrates: onnx.TensorProto | None = None,
    nodes_missing_value_tracks_true: list[int] | None = None,
    post_transform: int = 0,
) -> Value:
    """All samples descend all trees together, one level at a time."""
    require(not post_transform, "a post_transform")  # ONNX Runtime and the standard number them differently
    modes, branches, leaves = g.constant(nodes_modes).array, len(nodes_featureids), len(leaf_targetids)
    # Leaves are numbered after the branches, and lead to themselves.
    sides = np.array([nodes_falsenodeids, nodes_truenodeids]) + branches * np.array([nodes_falseleafs, nodes_trueleafs])
    no, yes = np.concatenate([sides, np.tile(branches + np.arange(leaves), (2, 1))], axis=1)
    if_missing = np.array(nodes_missing_value_tracks_true or [0] * branches, bool)
    holds = np.pad(np.column_stack([_HOLDS[modes], if_missing]), ((0, leaves), (0, 0)))
    successors = np.where(holds, yes[:, None], no[:, None]).ravel()
    members = g.constant(membership_values).array if membership_values else np.empty(0)
    thresholds = np.pad(_thresholds(g.constant(nodes_splits).array, modes, members), ((0, leaves), (0, 0)))
    features = np.pad(nodes_featureids, (0, leaves))
    g.within(g.constant(features), 0, x.shape[1] - 1, "a feature")

    def look_up(table: Array, rows: Value) -> Value:
        return g.keep("Gather", g.constant(table), rows, axis=0)

    places = g.op("Expand", tree_roots, [x.shape[0], len(tree_roots)])
    for _ in range(_depth(tree_roots, no, yes, branches)):
        seen = g.op("GatherElements", x, look_up(features, places), axis=1).reshape(*places.shape, 1)
        limits = look_up(thresholds.astype(x.dtype), places)
        at, above = (g.op("ReduceMax", g.op(op, seen, limits).cast(np.int64), [2]) for op in ("Equal", "Greater"))
        outcome = g.op("Where", g.op("IsNaN", seen), 3, g.op("Where", at.cast(np.bool_), 1, above * 2))
        places = look_up(successors, places * 4 + outcome.reshape(*places.shape))

    neutral = {_MINIMUM: np.inf, _MAXIMUM: -np.inf}.get(aggregate_function, 0)
    votes = np.full((branches + leaves, n_targets), neutral, x.dtype)
    votes[branches + np.arange(leaves), leaf_targetids] = g.constant(leaf_weights).array
    reduction = ("ReduceMean", "ReduceSum", "ReduceMin", "ReduceMax")[aggregate_function]
    y = g.op(reduction, look_up(votes, places), [1], keepdims=0)
    return g.op("Where", g.op("Equal", y, neutral), 0, y) if math.isinf(neutral) else y


def _thresholds(splits: Array, modes: Array, members: Array) -> Array:
    """A row for each branch: its threshold or its set, filled up with NaN, which no feature equals or exceeds."""
    sets = [part[~np.isnan(part)] for part in np.split(members, np.flatnonzero(np.isnan(members)))]
    rows = np.full((len(splits), max(1, *map(len, sets))), np.nan)
    rows[modes != _MEMBERSHIP, 0] = splits[modes != _MEMBERSHIP]
    for row, values in zip(np.flatnonzero(modes == _MEMBERSHIP), sets, strict=False):
        rows[row, : len(values)] = values
    return rows


def _depth(roots: list[int], no: Array, yes: Array, branches: int) -> int:
    level = np.array(roots)
    if min(level.min(), no.min(), yes.min()) < 0:
        raise ValueError("a node's number is negative")
    for depth in range(branches + 1):
        level = np.unique([no[level], yes[level]])
        if level.max() >= len(no):
            raise ValueError("a branch leads to no node")
        if level.min() >= branches:
            return depth + 1
    raise ValueError("a tree has a cycle")
