"""The device path, on the emulator and where there is one on a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda import emulator
from tests.servers import require
from tvmflow import cuda, isolation


def run_scenarios(folder, environment):
    command = [sys.executable, "-m", "tests.cuda.on_device", folder]
    subprocess.run(command, env=os.environ | environment, cwd=Path(__file__).parents[2], check=True)


def test_on_the_emulator(tmp_path):
    require("g++")
    run_scenarios(tmp_path, emulator.install(tmp_path))


@pytest.mark.gpu
def test_on_a_gpu(tmp_path):
    if isolation.call(cuda.local_gpu) is None:
        pytest.skip("there is no CUDA device")
    run_scenarios(tmp_path, {})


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
    assert cuda.runs(device, built) == runs
