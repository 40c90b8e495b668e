"""Finds the state that only grows, and makes each an "append" node: its kernel writes the new rows and no others.

A cache has spare rows along its axis, whose number the host tells at each run, and all its readers take it as a view.
"""

import math

from tvmflow.compiler import sizes
from tvmflow.compiler.passes.builder import PlanBuilder
from tvmflow.compiler.passes.ir import Graph, Node
from tvmflow.compiler.passes.views import View, plain
from tvmflow.kernels.append import Append


def find_caches(graph: Graph) -> None:
    for present, past in graph.state.items():
        node = graph.producer(present, "Concat", "Append")
        if not node or node.inputs[0] != past or past in graph.outputs or graph.users(past) != [node]:
            continue
        inputs = node.inputs[: len(node.inputs) - node.attributes.get("captured", 0)]
        axis = node.attributes["axis"] % len(graph.shape(past))
        length = graph.shape(past)[axis]
        if (node.op == "Concat" and len(inputs) != 2) or inputs[1] == past or sizes.is_static(length):
            continue
        if graph.is_float(*inputs[:2]):
            graph.replace(node, "append", inputs, axis=axis, kept=node.attributes.get("kept", length))
            graph.detach_output(node)


def lower_append(plan: PlanBuilder, node: Node) -> None:
    graph, (past, new, *starts), (name, present) = plan.graph, node.inputs, node.outputs
    axis, shape, rows = node.attributes["axis"], graph.shape(name), plan.view(new)
    stored, spare = graph.shape(past)[axis], sizes.symbol(f"#spare{graph.outputs.index(present)}", 0)
    attributes = {"axis": axis, "kept": node.attributes["kept"], "spare": spare}
    attributes |= {"runs": math.prod(shape[:axis]), "row_bytes": 4 * math.prod(shape[axis + 1 :])}
    sources = [rows, *map(plan.view, starts)]
    plan.leave_to_host(Node("Extend", node.name, [past], [present], node.position, attributes))
    room = [size + spare if number == axis else size for number, size in enumerate(shape)]
    cache = View.packed(present, room, plain(len(shape))).sliced(axis, 0, shape[axis])
    if starts:
        task = plan.task(Append, shape=rows.shape, length=shape[axis], source=rows.access, target=cache.access)
        plan.run(node.name, task, sources, [], cache)
    else:
        plan.map(node.name, cache.sliced(axis, stored, rows.shape[axis]), sources)
    plan.bind(name, cache)
