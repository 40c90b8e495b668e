"""Turns the groups that compute into tasks. Images have their channels last between kernels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tvmflow.compiler.passes import chains
from tvmflow.compiler.passes.attention import is_matrix_product
from tvmflow.compiler.passes.builder import PlanBuilder
from tvmflow.compiler.passes.fusion import Group, epilogue_axes
from tvmflow.compiler.passes.ir import Graph, Node
from tvmflow.compiler.passes.linear import pair
from tvmflow.compiler.passes.norms import reduced_axes
from tvmflow.compiler.passes.views import Order, View, plain, with_last
from tvmflow.compiler.sizes import surely_at_most
from tvmflow.kernels import Array
from tvmflow.kernels.attention import Attention
from tvmflow.kernels.blockwise_task import BlockwiseDense
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import FusedTask
from tvmflow.kernels.instance_norm import InstanceNorm
from tvmflow.kernels.matmul import Matmul
from tvmflow.kernels.normalize import Normalize
from tvmflow.kernels.pool import Pool
from tvmflow.kernels.reduce import Reduce
from tvmflow.kernels.resize import Resize

# Up to this many channels, a convolution reads a channels-first image itself.
_PLANAR_CHANNELS = 4
_REDUCTIONS = {
    "ReduceSum": "sum",
    "ReduceMean": "mean",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "GlobalAveragePool": "mean",
    "GlobalMaxPool": "max",
}


def _order(graph: Graph, anchor: Node) -> Order:
    return with_last(len(graph.shape(anchor.output)), epilogue_axes(graph, anchor) or ())


def _source(plan: PlanBuilder, anchor: Node) -> View:
    return plan.packed(plan.view(anchor.inputs[0]), _order(plan.graph, anchor))


def _run_fused(
    plan: PlanBuilder,
    group: Group,
    kind: type[FusedTask],
    sources: Sequence[View],
    own: Sequence[Array] = (),
    /,
    **fields: Any,
) -> None:
    graph, anchor, chain = plan.graph, group.anchor, chains.Chain()
    order, tensors, channels = _order(graph, anchor), [], []
    x = chain.term("x")
    if anchor.attributes.get("bias") is not None:
        x = chain.term("add", x, chain.term("channel"))
        channels.append(anchor.attributes["bias"])

    def leaf(name: str) -> int:
        if name == anchor.output:
            return x
        if graph.is_constant(name):
            channels.append(graph.along(name, graph.shape(anchor.output), epilogue_axes(graph, anchor) or ()))
            return chain.term("channel", value=len(channels) - 1)
        tensors.append(plan.packed(plan.view(name), order))
        return chain.term("tensor", value=len(tensors) - 1)

    epilogue = chain.formula(chains.translate(graph, chain, group.chain, leaf) if group.chain else x)
    task = plan.task(kind, epilogue=epilogue, **fields)
    plan.run_into(group.last.output, order, anchor.name, task, [*sources, *tensors], [*own, *channels])


def lower_linear(plan: PlanBuilder, group: Group, compact: bool) -> None:
    graph, anchor = plan.graph, group.anchor
    fields, weights = (
        dict(anchor.attributes["fields"]),
        anchor.attributes.get("blockwise") or [anchor.attributes["weight"]],
    )
    name, order = anchor.inputs[0], _order(graph, anchor)
    if group.prologue:
        (name,), chain = chains.variables(graph, group.prologue), chains.Chain()
        fields["prologue"] = chain.formula(chains.translate(graph, chain, [group.prologue], lambda _: chain.term("x")))
    if "sources" in anchor.attributes:
        fields["gathered"] = True
        weights.append(anchor.attributes["sources"])
    source = plan.view(name)
    if anchor.op == "dense":
        rows = anchor.attributes["sample_rows"]
        fields |= {"batch": math.prod(source.shape[:-1]) // rows, "size": (1, rows), "channels": source.shape[-1]}
    else:
        fields |= _image(source)
        is_stem = surely_at_most(source.shape[1], _PLANAR_CHANNELS) and fields["groups"] == 1
        fields["planar"] = is_stem and not source.fills(order) and source.fills(plain(len(order)))
    source = source if fields.get("planar") else plan.packed(source, order)
    if compact and "grid" in fields:
        fields["grid"] = fields["grid"]._replace(takes_winograd=False)
    compact = compact or anchor.attributes["textbook"]
    kind = BlockwiseDense if "blocks" in fields else Conv
    _run_fused(plan, group, kind, [source], weights, filters=len(weights[0]), compact=compact, **fields)


def _image(source: View) -> dict[str, Any]:
    return {"batch": source.shape[0], "channels": source.shape[1], "size": pair(source.shape[2:], 1)}


def lower_window(plan: PlanBuilder, group: Group) -> None:
    anchor, source = group.anchor, _source(plan, group.anchor)
    fields = (
        anchor.attributes["fields"] | _image(source) | {"output_size": pair(plan.graph.shape(anchor.output)[2:], 1)}
    )
    sources = [source, *(plan.packed(plan.view(table), plain(2)) for table in anchor.inputs[1:])]
    kind = Pool if anchor.op == "pool" else Resize
    _run_fused(plan, group, kind, sources, anchor.attributes.get("tables", ()), **fields)


def lower_norm(plan: PlanBuilder, group: Group) -> None:
    attributes, source = group.anchor.attributes, _source(plan, group.anchor)
    size = math.prod(source.shape[axis] for axis in attributes["axes"])
    if "channels_last" in attributes:
        image = {"batch": source.shape[0], "pixels": size, "channels": source.shape[1]}
        _run_fused(plan, group, InstanceNorm, [source], epsilon=attributes["epsilon"], **image)
        return
    fields = {"mode": attributes["mode"], "epsilon": attributes["epsilon"], "size": size}
    _run_fused(
        plan,
        group,
        Normalize,
        [source],
        rows=math.prod(n for axis, n in enumerate(source.shape) if axis not in attributes["axes"]),
        **fields,
    )


def lower_chain(plan: PlanBuilder, group: Group) -> None:
    graph, chain = plan.graph, chains.Chain()
    tensors: list[View] = []
    constants: list[Array] = []

    def leaf(name: str) -> int:
        if graph.is_constant(name):
            constants.append(graph.constant(name))
            return chain.term("channel", value=len(constants) - 1)
        tensors.append(plan.view(name))
        return chain.term("tensor", value=len(tensors) - 2) if len(tensors) > 1 else chain.term("x")

    steps = chain.formula(chains.translate(graph, chain, [group.anchor, *group.chain], leaf))
    name, shape = group.last.output, graph.shape(group.last.output)
    order = shared_order([view for view in tensors if view.shape == shape], len(shape))
    plan.bind(name, plan.allocate(name, shape, plain(len(shape)) if name in graph.outputs else order))
    plan.map(group.anchor.name, plan.view(name), tensors, constants, steps)


def shared_order(views: Sequence[View], rank: int) -> Order:
    """The order that a kernel has chosen for one of the views, or else ONNX's."""
    return next((view.order for view in views if view.order != plain(rank) and all(view.strides)), plain(rank))


def lower_reduction(plan: PlanBuilder, node: Node) -> bool:
    graph = plan.graph
    if node.op not in _REDUCTIONS or not graph.is_float(node.inputs[0], node.output):
        return False
    shape = graph.shape(node.inputs[0])
    axes = tuple(range(2, len(shape))) if node.op.startswith("Global") else reduced_axes(graph, node)
    if not axes:
        return False
    source = plan.view(node.inputs[0])
    order = source.order
    places = sorted(map(order.index, axes))
    if places[-1] - places[0] >= len(axes):
        order, places = with_last(len(shape), axes), [len(shape) - len(axes), len(shape) - 1]
    outer, inner = (math.prod(shape[axis] for axis in side) for side in (order[: places[0]], order[places[-1] + 1 :]))
    fields = {"mode": _REDUCTIONS[node.op], "extent": math.prod(shape[axis] for axis in axes)}
    result = plan.allocate(node.output, [1 if axis in axes else size for axis, size in enumerate(shape)], order)
    plan.run(node.name, plan.task(Reduce, outer=outer, inner=inner, **fields), [plan.packed(source, order)], [], result)
    squeezed = result.reshaped(graph.shape(node.output))
    assert squeezed
    plan.bind(node.output, squeezed)
    return True


def _in_groups(view: View, groups: int) -> View:
    """With its heads on two axes: the groups that share keys and values, and the heads of each."""
    view = view.broadcast((1,) * (4 - len(view.shape)) + view.shape)
    (batch, heads, *matrix), (outer, step, *inner) = view.shape, view.strides
    groups = min(groups, heads)
    shape, strides = (batch, groups, heads // groups, *matrix), (outer, step * (heads // groups), step, *inner)
    return replace(view, shape=shape, strides=strides)


def lower_product(plan: PlanBuilder, node: Node) -> bool:
    graph = plan.graph
    if node.op != "attention" and not (node.op == "MatMul" and is_matrix_product(graph, node)):
        return False
    shape = graph.shape(node.output)
    batch, rank = shape[:-2] or (1,), len(shape)
    # Write the result as the transpose that follows wants it.
    swap = graph.only_user(node.output, "Transpose")
    order = tuple(swap.attributes.get("perm", ())) if swap else ()
    target = plan.allocate(node.output, shape, order if order[-1:] == (rank - 1,) else plain(rank))
    views = [plan.view(name) for name in node.inputs]
    rows, (depth, columns) = shape[-2], views[1].shape[-2:]
    operands = [*views[:2], target, *views[2:3]]
    operands += (mask.broadcast((*batch, rows, columns)) for mask in views[3:])
    if len(views[1].shape) == 4 == rank and (groups := views[1].shape[1]) not in (1, batch[1]):
        batch, operands = (batch[0], groups, batch[1] // groups), [_in_groups(view, groups) for view in operands]
    left, right, output, *others = (view.broadcast((*batch, *view.shape[-2:])) for view in operands)
    fields: dict[str, Any] = {"batch": batch, "rows": rows, "depth": depth, "columns": columns}
    fields |= {"left": left.access, "right": right.access, "target": output.access}
    if others:
        fields |= {"values": others[0].access, "features": shape[-1]} | node.attributes
        fields["mask"] = others[1].access if others[1:] else None
    plan.run(node.name, plan.task(Attention if others else Matmul, **fields), views, [], target)
    plan.bind(node.output, target)
    return True
