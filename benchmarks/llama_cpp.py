"""Times llama.cpp on the weights of a Llama model that Optimum has exported."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
import onnx
from onnx import numpy_helper

from tvmflow.compiler.planning.phases import PROMPT, REPLY

# ONNX Runtime's quantiser leaves the embedding in float32, which is the last layer's weight too.
_FILES = {
    "llama.cpp, Q4_0 and a float32 last layer": ("q4_0-f32.gguf", ["--token-embedding-type", "f32"]),
    "llama.cpp, its usual Q4_0": ("q4_0.gguf", []),
}
_LAYERS = {"q_proj": "attn_q", "k_proj": "attn_k", "v_proj": "attn_v", "o_proj": "attn_output"}
_LAYERS |= {"gate_proj": "ffn_gate", "up_proj": "ffn_up", "down_proj": "ffn_down"}
_NORMS = {"input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm"}


class Timed(NamedTuple):
    title: str
    first_token_ms: float
    tokens_per_second: float
    weight_bytes: int


def timings(source: Path, programs: Path, folder: Path, threads: int) -> Iterator[Timed]:
    """llama-bench feeds random tokens, keeps its cache in float16, and computes only a prompt's last logits."""
    for title, (name, flags) in _FILES.items():
        if not (path := folder / name).exists():
            if not (whole := folder / "f32.gguf").exists():
                write_gguf(source, whole)
            subprocess.run([programs / "llama-quantize", *flags, whole, path, "Q4_0"], check=True, capture_output=True)

        def bench(*sizes: str, path: Path = path) -> dict:
            command = [programs / "llama-bench", "-m", path, "-t", str(threads), "-o", "json", *sizes]
            return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[0]

        prompt, tokens = bench("-p", str(PROMPT), "-n", "0"), bench("-p", "0", "-n", str(REPLY), "-d", str(PROMPT))
        first_ms = float(np.median(prompt["samples_ns"])) / 1e6
        yield Timed(title, first_ms, float(np.median(tokens["samples_ts"])), tokens["model_size"])


def write_gguf(source: Path, path: Path) -> None:
    """In float32, and with no vocabulary."""
    config, graph = json.loads(source.with_name("config.json").read_text()), onnx.load(source).graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    writer = gguf.GGUFWriter(partial := path.with_suffix(".partial"), "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tensor("token_embd.weight", weights["model.embed_tokens.weight"])
    writer.add_tensor("output_norm.weight", weights["model.norm.weight"])
    for name, array in weights.items():
        if found := re.fullmatch(r"model\.layers\.(\d+)\.(\w+_layernorm)\.weight", name):
            writer.add_tensor(f"blk.{found[1]}.{_NORMS[found[2]]}.weight", array)
    for node in graph.node:
        if found := re.fullmatch(r"/model/layers\.(\d+)/\w+/(\w+_proj)/MatMul", node.name):
            matrix = weights[node.input[1]].T
            if found[2] in ("q_proj", "k_proj"):  # llama.cpp rotates neighbours, not halves
                matrix = (
                    matrix.reshape(-1, 2, config["head_dim"] // 2, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)
                )
            writer.add_tensor(f"blk.{found[1]}.{_LAYERS[found[2]]}.weight", np.ascontiguousarray(matrix))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(path)
