"""Takes a model of over 2 GiB through `tvmflow compile` and `tvmflow run`, and checks the result with NumPy.

python -m benchmarks.large_model                 # nine layers of 256 MiB
python -m benchmarks.large_model --layers 1 --rows 70000     # one embedding table of over 2 GiB
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from benchmarks import memory
from benchmarks.real_models import compile_command

TOKENS = 4


def write_model(folder: Path, rows: int, width: int, layers: int) -> list[np.memmap]:
    """An embedding and dense layers. The weights go straight to their file."""
    shapes = [(rows, width), *[(width, width)] * layers]
    random, offset, weights, tensors = np.random.default_rng(0), 0, [], []
    (folder / "model.data").touch()
    for index, shape in enumerate(shapes):
        weights.append(array := np.memmap(folder / "model.data", np.float32, "r+", offset, shape))
        random.random(dtype=np.float32, out=array)
        array -= 0.5
        array *= (24 / width) ** 0.5
        tensors.append(tensor := onnx.TensorProto(name=f"w{index}", data_type=onnx.TensorProto.FLOAT, dims=shape))
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": "model.data", "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        offset += array.nbytes
    nodes = [helper.make_node("Gather", ["w0", "ids"], ["x0"])]
    for n in range(1, layers + 1):
        nodes.append(helper.make_node("MatMul", [f"x{n - 1}", f"w{n}"], [f"product{n}"]))
        nodes.append(helper.make_node("Relu", [f"product{n}"], [f"x{n}"]))
    ids = helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, [TOKENS])
    output = helper.make_tensor_value_info(f"x{layers}", onnx.TensorProto.FLOAT, [TOKENS, width])
    graph = helper.make_graph(nodes, "large", [ids], [output], tensors)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return weights


def timed(title: str, command: list[str | Path]) -> None:
    start = time.monotonic()
    peak = memory.watch(process := subprocess.Popen(command, stdout=subprocess.DEVNULL))
    if process.returncode:
        sys.exit(f"{title} failed with exit status {process.returncode}")
    print(f"{title}: {time.monotonic() - start:.0f} s, {peak / 2**30:.1f} GiB at most", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=9)
    parser.add_argument("--width", type=int, default=8192)
    parser.add_argument("--rows", type=int, default=1000, help="of the embedding table")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="tvmflow-") as name:
        folder = Path(name)
        table, *layers = write_model(folder, options.rows, options.width, options.layers)
        print(f"weights: {(folder / 'model.data').stat().st_size / 2**30:.2f} GiB", flush=True)
        ids = np.linspace(0, options.rows - 1, TOKENS).astype(np.int64)
        expected = np.array(table[ids])
        for weights in layers:
            expected = np.maximum(expected @ weights, 0)
        np.savez(inputs := folder / "inputs.npz", ids=ids)

        bundle, outputs = folder / "bundle", folder / "outputs.npz"
        os.environ["TVMFLOW_STORE"] = str(folder / "store")  # or it would keep the bundle
        timed("compile", compile_command(folder / "model.onnx", ["--threads", "1"], bundle))
        timed("run", [sys.executable, "-m", "tvmflow", "run", bundle, "--inputs", inputs, "--outputs", outputs])
        with np.load(outputs) as archive:
            error = np.abs(archive[f"x{options.layers}"] - expected).max() / np.abs(expected).max()
    print(f"error against NumPy: {error:.1e} of the largest output")
    sys.exit(not error < 1e-4)


if __name__ == "__main__":
    main()
