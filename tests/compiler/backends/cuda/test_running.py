"""The device path, on the emulator and where there is one on a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import CHECKOUT
from tests.compiler.backends.cuda import emulator, kernel_cases, on_device
from tests.servers import require
from tvmflow import kernels
from tvmflow.support import isolation
from tvmflow.support.errors import DeviceError
from tvmflow.targets import cuda
from tvmflow.targets.cuda import card, device, libraries

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    require("g++")
    return emulator.install(tmp_path_factory.mktemp("emulator"))


@pytest.fixture(scope="module")
def real():
    if not (gpu := isolation.call(cuda.local_gpu)).arch:
        pytest.skip(f"this machine has {gpu.absence}")
    return {}


def run(module, environment, *arguments):
    command = [sys.executable, "-m", f"tests.compiler.backends.cuda.{module}", *arguments]
    subprocess.run(command, env=os.environ | environment, cwd=CHECKOUT, check=True)


def need_libraries():
    if not (libraries.CUBLASLT.path and libraries.CUDNN.path):
        pytest.skip("cuBLASLt and cuDNN are not installed: pip install nvidia-cublas nvidia-cudnn-cu13")


def test_tensor_cores_and_attention_on_the_emulator(emulated, tmp_path):
    run("kernel_cases", emulated, tmp_path, "1:2", "tiles-float16_mma", "tiles-transposed", "attention")


@pytest.mark.parametrize(
    "where", [pytest.param("emulated", marks=slow), pytest.param("real", marks=pytest.mark.gpu)], scope="module"
)
class TestOnADevice:
    @pytest.fixture
    def environment(self, where, request):
        return request.getfixturevalue(where)

    def test_random_kernels_match_the_reference(self, environment, tmp_path):
        run("kernel_cases", environment, tmp_path, f"0:{os.environ.get('KERNEL_TEST_SEEDS', 4)}")

    def test_kernels_of_the_libraries_match_the_reference(self, environment, tmp_path):
        need_libraries()
        run("kernel_cases", environment, tmp_path, "0:3", *kernel_cases.LIBRARY_KINDS)

    @pytest.mark.parametrize("name", on_device.SCENARIOS)
    def test_scenario(self, environment, name, tmp_path):
        run("on_device", environment, tmp_path, name)


def test_every_family_is_drawn():
    drawn = {variant for variant, _ in (kernel_cases.KINDS | kernel_cases.LIBRARY_KINDS).values()}
    assert drawn == {name for name, family in kernels.FAMILIES.items() if family.on_gpu}


@pytest.mark.parametrize(
    ("device", "built", "runs"),
    [
        ("sm_86", "sm_80", True),
        ("sm_80", "sm_86", False),
        ("sm_90", "sm_80", False),
        ("sm_90", "sm_90a", True),
        ("sm_103", "sm_100a", False),
        ("sm_103", "sm_100f", True),
        ("sm_120", "sm_100", False),
    ],
)
def test_machine_code_runs_within_its_generation(device, built, runs):
    assert card.runs(device, built) == runs


def test_a_gpu_that_cannot_take_the_arguments_is_not_the_candidates_fault(monkeypatch):
    def refuse(*_):
        raise RuntimeError("CUDA: out of memory")

    monkeypatch.setattr(device, "_empty", refuse)
    monkeypatch.setattr(device.tvm_ffi, "load_module", lambda _: {"kernel": None})
    for gpu, message in {card.Card(absence="no driver"): "has no driver", card.Card("A10", "sm_86"): "memory"}.items():
        monkeypatch.setattr(device, "local_gpu", lambda gpu=gpu: gpu)
        with pytest.raises(DeviceError, match=message):
            cuda.BoundKernel(Path("kernel.so"), [np.zeros(4)])
