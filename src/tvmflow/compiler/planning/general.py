"""The general build: the program for all the sizes of a model's open dimensions, and what a manifest says of it."""

import logging

import onnx

from tvmflow.compiler.frontend import Imported
from tvmflow.compiler.frontend.buckets import declared_shape
from tvmflow.compiler.frontend.checks import index_ranges_of
from tvmflow.compiler.frontend.cut import real_inputs
from tvmflow.compiler.frontend.dynamic import clean_dynamic
from tvmflow.compiler.frontend.export import to_model
from tvmflow.compiler.frontend.protos import attributes_of, is_dynamic, type_of
from tvmflow.compiler.options import CompileOptions, parse_range
from tvmflow.compiler.sizes import expression, symbols
from tvmflow.support.errors import UnsupportedError
from tvmflow_runtime.general import General, Output, Range

log = logging.getLogger(__name__)


def general_model(imported: Imported, options: CompileOptions) -> onnx.ModelProto | None:
    """The model cleaned with symbols, whose typical sizes are the largest bucket's. None if it gets no such build."""
    shapes = (declared_shape(value) for value in real_inputs(imported.original.graph))
    is_open = any(shape is None or str in map(type, shape) for shape in shapes)
    if options.wants_general and not is_open:
        raise UnsupportedError("a general build needs an input with a symbolic dimension, and the model has none")
    is_wanted = options.wants_general or (is_open and options.general is None)
    if not is_wanted and not any(is_dynamic(bucket.model) for bucket in imported.buckets):
        return None
    sample = max((bucket.samples[0] for bucket in imported.buckets), key=lambda s: sum(a.size for a in s.values()))
    ranges = {name: (least, most, step) for name, least, most, step in map(parse_range, options.dim_range)}
    graph = clean_dynamic(imported.original, sample, ranges)
    if fixed := [v.name for v in graph.inputs if v.is_constant and v.size and v.name not in imported.fixed_inputs]:
        raise UnsupportedError(f"at other sizes, the values of {fixed[0]!r} decide the model's form")
    if is_dynamic(model := to_model(graph)):
        return model
    if options.wants_general:
        raise UnsupportedError("a general build needs an input with a symbolic dimension, and none can vary")
    return None


def describe(model: onnx.ModelProto, options: CompileOptions) -> General:
    inputs = [type_of(value).shape for value in model.graph.input]
    given = symbols(*(size for shape in inputs for size in shape))
    asked = {name: (least, step) for name, least, _, step in map(parse_range, options.dim_range)}
    ranges = {}
    for symbol in sorted(given, key=str):
        origin, step = asked.get(symbol.name, (symbol.low, 1))
        least = symbol.low + (origin - symbol.low) % step
        ranges[symbol.name] = Range(least=least, most=symbol.high - (symbol.high - least) % step, step=step)
    demands = (attributes_of(node)["holds"] for node in model.graph.node if node.op_type == "Require")
    shapes = (type_of(value).shape for value in model.graph.output)
    return General(
        ranges=ranges,
        typical={symbol.name: symbol.hint for symbol in sorted(given, key=str)},
        inputs=tuple(tuple(map(expression, shape)) for shape in inputs),
        outputs=tuple(Output(shape=tuple(expression(n) if symbols(n) <= given else None for n in s)) for s in shapes),
        index_ranges=dict(index_ranges_of(model)),
        guards=tuple((expression(holds), 1) for holds in dict.fromkeys(demands) if symbols(holds) <= given),
    )
