import numpy as np
import pytest

from tests.kernels.random_tasks import EPILOGUES
from tests.kernels.running import run_kernel, run_open_kernel
from tests.kernels.test_families import check
from tvmflow import kernels, targets
from tvmflow.kernels import Config, OpenTask
from tvmflow.kernels.blockwise_task import BlockwiseDense
from tvmflow.kernels.blockwise_weights import Blocks
from tvmflow.kernels.conv import Conv


@pytest.mark.parametrize("bits", [4, 8])
def test_the_largest_codes_do_not_saturate(bits):
    blocks = Blocks(bits, 256, zeros="uint8", rounds_input=True)
    task, host = BlockwiseDense(rank=0, size=(1, 2), channels=256, filters=9, blocks=blocks), targets.host(1)
    x = np.float32([[127], [-127]]).repeat(256, 1)
    weights = [np.full(kind.shape, n, kind.dtype) for kind, n in zip(task.own_weights, (255, 1, 0), strict=True)]
    y = run_kernel(task, kernels.default(task, host), host, [x], weights)
    np.testing.assert_array_equal(y[0, 0], x[:, :9] * 256 * (2**bits - 1))


@pytest.mark.parametrize("rounds_input", [False, True])
def test_special_values_stay_in_their_rows(rounds_input):
    blocks, host = Blocks(4, 32, rounds_input=rounds_input), targets.host(2)
    task = BlockwiseDense(rank=0, size=(1, 7), channels=70, filters=19, blocks=blocks)
    (x,), weights = task.sample(np.random.default_rng(0))
    x = x.reshape(7, 70)
    x[1, 69], x[2, 0], x[3], x[4], x[5] = np.nan, -np.inf, 0, x[4] * 1e30, x[5] * 1e-25
    open_task, calls = OpenTask(task, ((("size", 1),),)), [([7], [x], weights)]
    y = run_open_kernel(open_task, kernels.default(task, host), host, calls)[0][0, 0]
    with np.errstate(invalid="ignore"):
        expected = task.reference([x], weights)[0, 0]
    assert np.isnan(y[1]).all() and not np.isfinite(y[2]).any()
    for row in (0, 3, 4, 5, 6):
        np.testing.assert_allclose(y[row], expected[row], rtol=0, atol=1e-5 * np.abs(expected[row]).max())


@pytest.mark.parametrize(("numbers", "rows"), [("float32", 1), ("bfloat16", 1), ("float32", 3)])
def test_a_wide_layer_streams_with_panels_left_over(numbers, rows):
    host = targets.host(2)
    sizes = {"size": (1, rows), "channels": 37, "filters": 21 * host.lanes + 3}
    task = Conv(rank=0, numbers=numbers, epilogue=EPILOGUES[3], **sizes)
    check(task, Config.of("streaming", {"rows": rows, "vectors": 2}), host)
