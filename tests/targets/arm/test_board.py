"""Cross-compiled code on emulated boards: qemu-user, and the runtime from TVM's aarch64 wheel."""

import json
import os
import random
import signal
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tvm_ffi.libinfo

from tests import models
from tests.kernels.random_tasks import KINDS, LOWERED, allowed_error, lowered_case
from tests.servers import require
from tests.targets.arm import runtime
from tests.targets.commands import command
from tvmflow import kernels, targets
from tvmflow.evaluation import places
from tvmflow.support import isolation
from tvmflow.targets import TargetOptions
from tvmflow.tuning import trial
from tvmflow_runtime.manifest import Manifest

SEEDS = int(os.environ.get("KERNEL_TEST_SEEDS", "1"))
TARGET = "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72 -mattr=+neon"
# Gather goes through stock lowering.
NETWORK = """network(float[1, 8, 9, 9] x, int64[1] row) => (float[1, 5] y) {
    convolved = Conv<pads = [1, 1, 1, 1]>(x, w)
    active = Sigmoid(convolved)
    pooled = GlobalAveragePool(active)
    flat = Flatten(pooled)
    bias = Gather(table, row)
    shifted = Add(flat, bias)
    y = MatMul(shifted, v)
}"""
CPUINFO = "processor\t: 0\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\nCPU part\t: 0xd08\n"
NEOVERSE_FEATURES = "atomics fphp asimdhp cpuid asimdrdm lrcpc asimddp"


@contextmanager
def emulated(cpu, cpuinfo, root):
    """The address of its RPC server."""
    qemu, gcc = require("qemu-aarch64"), require("aarch64-linux-gnu-gcc")
    if not runtime.FOLDER.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "run `python -m tests.targets.arm.runtime` for TVM's runtime"
        )
    # qemu looks for each file below this root first.
    for folder in ("bin", "proc", "work"):
        (root / folder).mkdir()
    (root / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    (root / "proc/cpuinfo").write_text(cpuinfo)
    (root / "bin/sh").symlink_to("server")
    headers = [tvm_ffi.libinfo.find_include_path(), tvm_ffi.libinfo.find_dlpack_include_path()]
    libraries = ["-Wl,--no-as-needed", *runtime.FOLDER.iterdir()]
    source, server = Path(__file__).with_name("board.c"), root / "bin/server"
    subprocess.run([gcc, source, *(f"-I{folder}" for folder in headers), *libraries, "-o", server], check=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        emulator = [qemu, "-cpu", cpu, "-L", root, "-E", f"LD_LIBRARY_PATH={runtime.FOLDER}:{root}/work"]
        options = {"cwd": root / "work", "pass_fds": [listener.fileno()], "process_group": 0}
        process = subprocess.Popen([*emulator, server, str(listener.fileno())], **options)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    yield address
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with emulated("cortex-a72", CPUINFO, tmp_path_factory.mktemp("board")) as address:
        yield address


def draw_case(kind, rng, hardware):
    if kind in LOWERED:
        return lowered_case(rng, kind, hardware)
    variant, draw = KINDS[kind]
    task = next(task for task in (draw(rng) for _ in range(100)) if variant in kernels.spaces(task, hardware))
    config = rng.choice([c for c in kernels.candidates(task, hardware) if c.variant == variant])
    return task, config, allowed_error(task, config)


def check_kinds(kinds, where, folder):
    """(kind, seed) -> the error as a multiple of what is allowed, and what was run."""
    hardware, results = targets.hardware_for(where), {}
    with places.machine(where) as place:
        for kind, seed in ((kind, seed) for kind in kinds for seed in range(SEEDS)):
            task, config, allowed = draw_case(kind, random.Random(f"arm{kind}{seed}"), hardware)
            site = trial.Site(task, hardware, folder)
            trial.prepare(site, seed)
            checked = trial.check(site, config, trial.build(site, config, None), 300, place.session)
            largest = float(np.abs(site.load("expected", 1)[0]).max()) or 1.0
            allowed *= max(1, largest) / largest
            results[kind, seed] = (np.inf if checked.error is None else checked.error / allowed), f"{task!r} {config}"
    return results


@pytest.fixture(scope="module")
def checked(board, tmp_path_factory):
    where = TargetOptions(target=TARGET, rpc=board, threads=2)
    return isolation.call(check_kinds, [*KINDS, *LOWERED], where, tmp_path_factory.mktemp("trials"))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", [*KINDS, *LOWERED])
def test_every_family_and_format_matches_the_reference(kind, seed, checked):
    excess, what = checked[kind, seed]
    assert excess <= 1, what


# Only products of bytes have other code than on the board above.
@pytest.mark.parametrize(
    "kinds",
    [[kind for kind in LOWERED if "8" in kind or kind == "int4"], pytest.param(LOWERED, marks=pytest.mark.slow)],
    ids=["bytes", "all"],
)
def test_formats_with_the_dot_product(kinds, tmp_path):
    with emulated("neoverse-n1", CPUINFO.replace("cpuid", NEOVERSE_FEATURES), tmp_path) as address:
        where = TargetOptions(rpc=address, threads=2)
        assert "dotprod" in isolation.call(targets.hardware_for, where).features
        results = isolation.call(check_kinds, kinds, where, tmp_path)
    assert not [what for excess, what in results.values() if excess > 1]


def test_a_bundle_built_without_the_board_is_verified_on_it(board, tmp_path):
    model, out = tmp_path / "model.onnx", tmp_path / "bundle"
    model.write_bytes(models.parse(NETWORK, w=(12, 8, 3, 3), table=(10, 12), v=(12, 5)).SerializeToString())
    built = command("compile", model, "--target", TARGET, "--threads=2", "--rtol=5e-5", "--out", out, "--json")
    assert json.loads(built.stdout)["verified"] is False and "is unverified" in built.stderr
    assert Manifest.read(out).verification is None
    if os.uname().machine != "aarch64":
        assert "built for aarch64, but this machine is" in command("bench", out, status=2).stderr
    report = json.loads(command("bench", out, "--rpc", board, "--seconds=0.01", "--json").stdout)
    assert report["verified"] and 0 < report["relative_error"] < 5e-5

    # The tolerance travels with the bundle.
    replace(Manifest.read(out), rtol=0.0, atol=0.0).write(out)
    assert "failed verification" in command("bench", out, "--rpc", board, status=3).stderr


def test_a_board_without_a_compiler_is_known_by_its_features(board):
    hardware = isolation.call(targets.hardware_for, TargetOptions(rpc=board))
    assert (hardware.triple, hardware.cpu, hardware.lanes) == ("aarch64-linux-gnu", "generic", 4)
    assert "+crc" in hardware.attributes
