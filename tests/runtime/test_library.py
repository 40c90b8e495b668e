"""lib.so by itself."""

import re
import subprocess

import numpy as np
import pytest
import tvm
from tvm import te, topi

from tests import CHECKOUT
from tests.export.test_export import assert_prints_the_first_values, shell
from tests.kernels.running import linked
from tvmflow.compiler.backends.stock.compiling import compile_function
from tvmflow.targets import host

DOCS = (CHECKOUT / "docs/reference/serving.md").read_text()


def test_it_needs_libc_and_libm_alone(net):
    dynamic = subprocess.run(["readelf", "-dW", net.folder / "lib.so"], check=True, capture_output=True, text=True)
    needed = set(re.findall(r"NEEDED.*\[(\w+)", dynamic.stdout))
    # Before glibc 2.34, the last two were files of their own.
    assert "libc" in needed and needed <= {"libc", "libm", "libpthread", "libdl"}


def test_the_manuals_c_program_runs_a_bundle(encoder, folder, tmp_path):
    folder.rename(tmp_path / "encoder")
    (source,), (script,) = (re.findall(rf"^```{start}(.*?)^```", DOCS, re.S | re.M) for start in ("c\n", "sh\n(?=cc )"))
    (tmp_path / "main.c").write_text(source)
    assert_prints_the_first_values(shell(script, tmp_path), encoder)

    (tmp_path / "encoder/weights.bin").write_bytes(b"other")
    refused = subprocess.run(["./main"], cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == 1 and "encoder/weights.bin does not have the" in refused.stderr


@pytest.mark.parametrize(
    ("dtype", "axis", "k", "ascending", "wanted"),
    [
        ("int32", -1, 4, False, "indices"),
        ("int64", 0, 1, True, "indices"),
        # Bundles of format 1 sort the values themselves.
        ("float16", 1, 5, False, "both"),
        ("float32", 1, 6, True, "both"),
        ("float64", 2, 7, False, "both"),
        ("int8", 0, 2, False, "both"),
        ("uint8", -2, 3, True, "both"),
    ],
)
def test_top_k_takes_the_first_of_equal_values(monkeypatch, dtype, axis, k, ascending, wanted):
    monkeypatch.setenv("TVM_NUM_THREADS", "1")  # so that it is put back
    data = np.random.default_rng(0).choice([-128, -3, -1, 0, 2, 127], (5, 6, 7)).astype(dtype)
    if data.dtype.kind == "f":
        data.flat[::11], data.flat[::13], data.flat[::17] = np.nan, -np.inf, -0.0
    keys = np.nan_to_num(data.astype(float), nan=1e6, neginf=-1e6)
    positions = np.argsort(keys if ascending else -keys, axis, kind="stable").take(range(k), axis)
    expected = [np.take_along_axis(data, positions, axis), positions][wanted == "indices" :]

    source = te.placeholder(data.shape, dtype)
    results = topi.topk(source, k, axis, wanted, ascending)
    function = te.create_prim_func([source, *(results if wanted == "both" else [results])])
    tensors = [tvm.runtime.tensor(array) for array in (data, *map(np.zeros_like, expected))]
    linked(compile_function(function, host(1), "kernel"), host(1))(*tensors)
    np.testing.assert_equal([tensor.numpy() for tensor in tensors[1:]], expected)
