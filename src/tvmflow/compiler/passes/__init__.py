"""From a cleaned ONNX model to a plan: layout, fusion and task extraction."""

from collections.abc import Callable, Mapping

import onnx

from tvmflow.compiler.frontend.protos import HOST_OPERATORS, is_dynamic
from tvmflow.compiler.frontend.values import EXACT
from tvmflow.compiler.options import DEFAULT_OPTIONS, CompileOptions
from tvmflow.compiler.pass_list import PASSES
from tvmflow.compiler.passes import batching, caches, chains, computing, moving, recurrent, rotary, sensitivity
from tvmflow.compiler.passes.builder import PlanBuilder
from tvmflow.compiler.passes.byte_tensors import keep_bytes
from tvmflow.compiler.passes.fusion import Group, make_groups
from tvmflow.compiler.passes.ir import Graph
from tvmflow.compiler.passes.plan import HostStep, KernelStep, Plan, Step, StockStep, ViewStep
from tvmflow.compiler.passes.verifier import verify

__all__ = ["HostStep", "KernelStep", "Plan", "Step", "StockStep", "ViewStep", "make_plan"]


def make_plan(
    model: onnx.ModelProto,
    options: CompileOptions = DEFAULT_OPTIONS,
    after_pass: Callable[[str, Graph], None] = lambda name, graph: None,
    fragile_outputs: bool = False,
    is_region: bool = False,
    state: Mapping[str, str] = {},
    on_gpu: bool = False,
) -> Plan:
    """Plan a model that the frontend has cleaned. `state` has the input that each output of state feeds."""
    graph = Graph(model, state, on_gpu)
    after_pass("import", graph)
    sensitivity.mark_exact(graph)
    uses_families = options.kernels != "stock" and options.opt_level > 0
    if not uses_families and not is_dynamic(model):
        for node in model.graph.node:
            if node.output[0] in graph.exact:
                node.doc_string = EXACT
        types = {name: graph.types[name] for name in (*graph.inputs, *graph.outputs)}
        return Plan(graph.inputs, graph.outputs, (StockStep("model", model),), types)
    for name, entry in PASSES.items():
        if uses_families and options.runs(name) and (rewrite := entry.function):
            rewrite(graph)
            after_pass(name, graph)
    if not is_region:  # it was verified with the graph around it, whose symbols it uses
        verify(graph)
    fragile = sensitivity.guard_zeros(graph, fragile_outputs)
    batching.separate_samples(graph)
    plan = PlanBuilder(graph, redirects=options.runs("concat_in_place"))
    fusions = (uses_families and options.runs(name) for name in ("fuse_epilogues", "fuse_prologues"))
    for group in make_groups(graph, *fusions):
        if group.anchor.op in HOST_OPERATORS or "fallback" in group.anchor.regions:
            plan.leave_to_host(group.anchor, not fragile.isdisjoint(group.anchor.outputs))
        elif uses_families:
            _lower(plan, group, compact=not options.runs("fast_products"))
        else:
            plan.leave_to_stock(group.anchor)
    return keep_bytes(plan.finish()) if options.runs("keep_bytes") and not on_gpu else plan.finish()


def _lower(plan: PlanBuilder, group: Group, compact: bool) -> None:
    node = group.anchor
    if node.op in ("conv", "dense"):
        computing.lower_linear(plan, group, compact)
    elif node.op in ("pool", "resize"):
        computing.lower_window(plan, group)
    elif node.op == "normalize":
        computing.lower_norm(plan, group)
    elif node.op == "recurrent":
        recurrent.lower_recurrence(plan, node)
    elif node.op == "rotary":
        rotary.lower_rotary(plan, node)
    elif node.op == "append":
        caches.lower_append(plan, node)
    elif chains.is_elementwise(plan.graph, node):
        computing.lower_chain(plan, group)
    elif not any(
        lower(plan, node) for lower in (computing.lower_product, computing.lower_reduction, moving.lower_movement)
    ):
        plan.leave_to_stock(node)
