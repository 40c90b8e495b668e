import numpy as np
import pytest

import tvmflow
from tests import decoders
from tests.compiler.passes.test_byte_tensors import block
from tests.models import normal, parse
from tvmflow.compiler import frontend
from tvmflow.compiler.options import CompileOptions
from tvmflow.compiler.pass_list import PASSES
from tvmflow.compiler.planning.program import extract_tasks
from tvmflow.kernels.stock_task import StockTask
from tvmflow.support.errors import InputError
from tvmflow.targets import host

# Something for every pass.
MODEL = parse(
    """net(float[1, 8, 12, 12] x) => (float[36, 16] y) {
        lit = Relu(x)
        wide = Conv<pads = [1, 1, 1, 1]>(lit, filters)
        normed = BatchNormalization(wide, gain, gain, gain, variance)
        pooled = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(normed)
        large = Resize(pooled, , scales)
        split = Reshape(large, groups)
        swapped = Transpose<perm = [0, 2, 1, 3, 4]>(split)
        shuffled = Reshape(swapped, image)
        left = Conv(shuffled, point)
        right = Conv(large, point)
        joined = Concat<axis = 1>(left, right)
        active = Sigmoid(joined)
        flat = Reshape(active, sequence)
        tokens = Transpose<perm = [0, 2, 1]>(flat)
        queries = MatMul(tokens, matrix)
        scores = MatMul(queries, flat)
        weights = Softmax(scores)
        mixed = MatMul(weights, tokens)
        squares = Mul(mixed, mixed)
        mean = ReduceMean(squares, last)
        shifted = Add(mean, small)
        inverse = Pow(shifted, power)
        scaled = Mul(mixed, inverse)
        angle = Atan(scaled)
        steep = Tan(angle)
        rows = Flatten<axis = 2>(steep)
        y = Gemm<transB = 1>(rows, head)
    }""",
    filters=(8, 8, 3, 3),
    point=(8, 8, 1, 1),
    gain=(8,),
    head=(16, 16),
    matrix=(1, 16, 16),
    variance=np.abs(normal(8)) + 1,
    scales=np.float32([1, 1, 2, 2]),
    groups=np.array([1, 2, 4, 6, 6]),
    image=np.array([1, 8, 6, 6]),
    sequence=np.array([1, 16, 36]),
    last=np.array([-1]),
    small=np.array(1e-3, np.float32),
    power=np.array(-0.5, np.float32),
)


QUANTISED_RECURRENCE = parse(
    """g(uint8[5, 1, 16] x) => (float[5, 1, 1, 8] y) {
        real = DequantizeLinear(x, scale) mixed = MatMul(real, whole) y = RNN<hidden_size = 8>(mixed, w, r)
    }""",
    scale=np.float32(0.01),
    whole=np.rint(9 * normal(16, 16)),
    w=(1, 8, 16),
    r=(1, 8, 8),
)


FEW_BITS = parse(
    "g(float[1, 256] x) => (float[1, 10] y) { wide = MatMul(x, halves) real = DequantizeLinear<axis = 0, "
    "block_size = 32>(codes, scales) y = MatMul(wide, real) }",
    halves=np.float32(np.float16(normal(256, 256))),
    codes=np.int8(9 * normal(256, 10)),
    scales=(8, 10),
)
FEW_BITS.opset_import[0].version, FEW_BITS.ir_version = 21, 10
# The passes that need a model of their own.
OWN_MODEL = dict.fromkeys(("find_blockwise_layers", "narrow_weights"), FEW_BITS)
OWN_MODEL |= dict.fromkeys(("find_rotary", "find_caches", "merge_projections"), decoders.decoder("optimum", layers=1))
OWN_MODEL["keep_bytes"] = block(np.uint8(9), (6, 7))


@pytest.fixture(scope="module")
def tasks():
    both = [frontend.import_model(model) for model in (MODEL, QUANTISED_RECURRENCE)]
    return lambda **options: [extract_tasks(imported, host(1), CompileOptions(**options)) for imported in both]


@pytest.mark.parametrize("name", OWN_MODEL)
def test_a_pass_for_other_models_can_be_left_out(name):
    imported = frontend.import_model(OWN_MODEL[name])
    with_it, without = (extract_tasks(imported, host(1), CompileOptions(disable_pass=off)) for off in ([], [name]))
    assert with_it != without


@pytest.mark.parametrize("name", [name for name in PASSES if name not in OWN_MODEL])
def test_every_pass_can_be_left_out_and_that_changes_the_tasks(tasks, name):
    # The import leaves Relax no constants to fold but those of its own lowering, such as a Gemm's transposed weights.
    others = ["find_dense_layers"] if name == "FoldConstant" else []
    assert tasks(disable_pass=[name, *others]) != tasks(disable_pass=others)


@pytest.mark.parametrize("options", [{"opt_level": 0}, {"opt_level": 1}, {"layout": "NCHW"}], ids=str)
def test_lower_levels_and_the_other_layout_verify(options):
    manifest = tvmflow.compile(MODEL, threads=1, **options).manifest
    assert manifest.verification.passed
    assert ("conv2d" in {k.op for k in manifest.kernels if k.config != "fallback schedule"}) == (
        options == {"opt_level": 1}
    )


@pytest.mark.parametrize("first", range(2))
def test_a_build_without_every_other_pass_verifies(first):
    assert tvmflow.compile(MODEL, threads=1, disable_pass=list(PASSES)[first::2]).manifest.verification.passed


def test_each_level_adds_to_the_one_below(tasks):
    levels = [tasks(opt_level=level)[0] for level in range(4)]
    assert all(isinstance(task, StockTask) for task in levels[0])
    assert levels[1].total() > levels[2].total() == levels[3].total()
    assert [{task.compact for task in level if hasattr(task, "compact")} for level in levels[1:]] == [
        {True},
        {True},
        {False},
    ]


def test_an_unknown_pass_lists_the_passes():
    with pytest.raises(InputError, match=r"did you mean FuseOps\?.*find_convolutions, .*FoldConstant"):
        tvmflow.compile(MODEL, disable_pass="FuseOp")


def test_dumps_show_each_pass_and_each_kernel(tmp_path):
    model = parse("net(float[4, 8] x) => (float[4, 8] y) { z = MatMul(x, w) y = Atan(z) }", w=(8, 8))
    stale = tmp_path / "net/bucket0/099-old.txt"
    stale.parent.mkdir(parents=True)
    # As version 0.1 left them, with no list of files.
    for path in (stale, stale.with_name("000-import.txt")):
        path.touch()
    manifest = tvmflow.compile(model, threads=1, dump_ir=tmp_path, disable_pass="find-pools").manifest
    passes = {path.stem[4:]: path.read_text() for path in stale.parent.iterdir()}
    assert "= MatMul(" in passes["import"] and "= dense(" in passes["find_dense_layers"]
    assert "= stock(" in passes["plan"] and "atan" in passes["stock-LegalizeOps"]
    assert not {"old", "find_pools"} & passes.keys()
    for kernel in manifest.kernels:
        assert kernel.symbol in (tmp_path / f"net/kernels/{kernel.symbol}.s").read_text()
        assert "prim_func" in (tmp_path / f"net/kernels/{kernel.symbol}.tir").read_text()

    (notes := stale.with_name("001-notes.txt")).write_text("mine")
    tvmflow.compile(parse("net(float[4, 8] x) => (float[4, 8] y) { y = Relu(x) }"), threads=1, dump_ir=tmp_path)
    assert notes.read_text() == "mine" and not list(tmp_path.glob("net/*/*LegalizeOps*"))
    assert not any((tmp_path / f"net/kernels/{kernel.symbol}.s").exists() for kernel in manifest.kernels)
