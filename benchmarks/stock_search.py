"""Stock MetaSchedule's search on one convolution and one matmul, for ten minutes each.

    python -m benchmarks.stock_search WORK_DIR

Leaves a JSON database in WORK_DIR/NAME. Only the time limits differ from MetaSchedule's defaults:
with the default 30 s, its builders time out while they import the tensor intrinsics.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

SECONDS = 600


def workloads() -> dict[str, Any]:
    from tvm import te, topi

    image = te.placeholder((1, 28, 28, 128), name="image")
    kernel = te.placeholder((3, 3, 128, 128), name="kernel")
    rows = te.placeholder((128, 384), name="rows")
    matrix = te.placeholder((384, 1536), name="matrix")
    return {
        "conv": te.create_prim_func([image, kernel, topi.nn.conv2d_nhwc(image, kernel, 1, 1, 1)]),
        "matmul": te.create_prim_func([rows, matrix, topi.nn.matmul(rows, matrix)]),
    }


def one_thread_target() -> Any:
    import tvm

    cpu = tvm.target.codegen.llvm_get_system_cpu()
    return tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": 1})


def search_until_killed(name: str, folder: Path) -> None:
    from tvm.s_tir import meta_schedule as ms

    cores = len(os.sched_getaffinity(0))
    ms.tune_tir(
        workloads()[name],
        one_thread_target(),
        str(folder),
        max_trials_global=1_000_000,
        builder=ms.builder.LocalBuilder(max_workers=cores, timeout_sec=300),
        runner=ms.runner.LocalRunner(timeout_sec=300),
        num_tuning_cores=cores,
        seed=1,
    )


def search(name: str, work_dir: Path) -> None:
    command = [sys.executable, __file__, str(work_dir), name]
    child = subprocess.Popen(command, env={**os.environ, "TVM_NUM_THREADS": "1"}, start_new_session=True)
    try:
        child.wait(SECONDS)
    except subprocess.TimeoutExpired:
        return
    finally:
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    raise RuntimeError(f"MetaSchedule stopped early on {name}, with status {child.returncode}")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        search_until_killed(sys.argv[2], Path(sys.argv[1]) / sys.argv[2])
    else:
        for workload in ("conv", "matmul"):
            search(workload, Path(sys.argv[1]))
