"""The steps of an import: read, cut, clean for each bucket, draw samples, take the reference."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import onnx

from tvmflow.compiler.frontend.buckets import Shape, advice, bucket_shapes, guessed_shapes
from tvmflow.compiler.frontend.clean import clean
from tvmflow.compiler.frontend.cut import cut, real_inputs
from tvmflow.compiler.frontend.export import to_model
from tvmflow.compiler.frontend.imported import Bucket, Imported
from tvmflow.compiler.frontend.limits import check_memory, check_structure
from tvmflow.compiler.frontend.noise import sample_seed, with_seed
from tvmflow.compiler.frontend.other_sizes import resized
from tvmflow.compiler.frontend.protos import HOST_OPERATORS
from tvmflow.compiler.frontend.reference import reference_outputs
from tvmflow.compiler.frontend.samples import SEEDED_SAMPLES, check_indices, index_ranges, read_sample, seeded_samples
from tvmflow.compiler.frontend.sources import fetch, read_model
from tvmflow.compiler.frontend.state import fitting, state_pairs, typical_dims
from tvmflow.compiler.frontend.tensorflow_models import TensorFlowModel, plain_name, tensorflow_process
from tvmflow.compiler.frontend.valid_samples import made_valid, require_valid
from tvmflow.compiler.frontend.values import Array
from tvmflow.compiler.frontend.weights import model_digest
from tvmflow.compiler.sizes import hint
from tvmflow.store.arrays import read_npz
from tvmflow.support.errors import InputError

log = logging.getLogger(__name__)


@tensorflow_process()
def import_model(
    source: str | Path | onnx.ModelProto,
    *,
    shapes: Mapping[str, Sequence[Shape]] = {},
    dims: Mapping[str, Sequence[int]] = {},
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    sample: Path | Mapping[str, Array] | None = None,
    seed: int = 0,
    state: Mapping[str, str] = {},
    guess: bool = False,
) -> Imported:
    """Reads a model and makes it ready to compile, or raises an InputError that says why it cannot be.

    With `guess`, a model that is given no sizes at all gets usual ones.
    """
    tensorflow = None
    if isinstance(source, onnx.ModelProto):
        model, digest = source, model_digest(source)
    elif tensorflow := TensorFlowModel.recognise(path := fetch(str(source)), input_names, output_names):
        model, digest = tensorflow.to_onnx(), tensorflow.digest
        shapes = {plain_name(name): given for name, given in shapes.items()}
        state = {plain_name(output): plain_name(name) for output, name in state.items()}
        if sample is not None:
            arrays = sample if isinstance(sample, Mapping) else read_npz(Path(sample))
            sample = {plain_name(name): array for name, array in arrays.items()}
    else:
        model, digest = read_model(path)
    check_structure(model)
    if (input_names or output_names) and not tensorflow:
        model = cut(model, input_names, output_names)

    pairs = state_pairs(model, state)
    if sample is None and not shapes and (typical := typical_dims(model, pairs)).keys().isdisjoint(dims):
        dims = {**typical, **dims}
    at_shapes, inputs = (
        partial(_imported, model, digest, tensorflow, pairs, state, dims, sample, seed),
        real_inputs(model.graph),
    )
    if not (guess and sample is None and not shapes and not dims and (guessed := guessed_shapes(inputs))):
        return at_shapes(shapes)
    spelled = " ".join(f"{name}={','.join(map(str, shape))}" for name, shape in guessed.items())
    try:
        imported = at_shapes({name: [shape] for name, shape in guessed.items()})
    except InputError as error:
        raise InputError(f"{advice(inputs)}. A guess of {spelled} failed: {error}") from error
    log.warning("No sizes are given, so the build is made fastest for %s. Give yours with --sample or --dim", spelled)
    return imported


def _imported(
    model: onnx.ModelProto,
    digest: str,
    tensorflow: TensorFlowModel | None,
    pairs: dict[str, str],
    state: Mapping[str, str],
    dims: Mapping[str, Sequence[int]],
    sample: Path | Mapping[str, Array] | None,
    seed: int,
    shapes: Mapping[str, Sequence[Shape]],
) -> Imported:
    given = {} if sample is None else read_sample(sample, real_inputs(model.graph))
    untouched, model = model, with_seed(model)
    given = given if sample is None else given | {k: v for k, v in sample_seed(model, seed).items() if k not in given}
    inputs = real_inputs(model.graph)
    given_shapes = {name: array.shape for name, array in given.items()}
    all_shapes = bucket_shapes(inputs, shapes, dims, given_shapes)
    is_other = bool(given) and given_shapes not in all_shapes
    graphs = [clean(model, input_shapes, given) for input_shapes in all_shapes]
    pairs = fitting(model, pairs, graphs[0], state)
    ports = [value for graph in graphs for value in (*graph.inputs, *graph.outputs.values())]
    check_memory("The samples to verify on", SEEDED_SAMPLES * sum(hint(v.size) * v.dtype.itemsize for v in ports))

    ranges: dict[str, tuple[int, int]] = {}
    for graph in graphs:
        for name, bounds in index_ranges(graph).items():
            low, high = ranges.get(name, bounds)
            ranges[name] = max(low, bounds[0]), min(high, bounds[1])
    if given:
        own = clean(model, given_shapes, given) if is_other else graphs[all_shapes.index(given_shapes)]
        check_indices(given, own.index_ranges)
        require_valid(own, given)
    fixed = {value.name: value.array for graph in graphs for value in graph.inputs if value.is_constant and value.size}
    samples = [
        [given]
        if given and input_shapes == given_shapes
        else [resized(given, input_shapes)]
        if is_other or (given and any(node.op in HOST_OPERATORS for node in graph.nodes))
        else made_valid(graph, model, seeded_samples(graph.inputs, index_ranges(graph), seed))
        for graph, input_shapes in zip(graphs, all_shapes, strict=True)
    ]
    samples = [[tensors | fixed for tensors in group] for group in samples]
    feeds = [tensors for group in samples for tensors in group] + [given] * is_other
    if tensorflow and model is untouched:
        outputs, reference = tensorflow.outputs(feeds, list(graphs[0].outputs)), "tensorflow"
    else:
        outputs, reference = reference_outputs(model, feeds)
    expected = iter(outputs)
    buckets = [
        Bucket(to_model(graph), group, [next(expected) for _ in group])
        for graph, group in zip(graphs, samples, strict=True)
    ]
    for name, array in fixed.items():
        log.warning("The input %r decides a rank or axes, so only its sampled value runs: %s", name, array.tolist())
    fixed_inputs = {name: array.ravel().tolist() for name, array in fixed.items()}
    unseeded, other = None if model is untouched else untouched, (given, outputs[-1]) if is_other else None
    return Imported(
        digest, model, buckets, ranges, fixed_inputs, reference, unseeded=unseeded, other_sample=other, state=pairs
    )
