"""Exports a Hugging Face checkpoint with torch.onnx.export, as its user would.

    python benchmarks/exports/torch_models.py distilbert|dinov2-small OUT.onnx

It needs torch, transformers and onnxscript, which tvmflow does not install.
"""

import sys

import torch
from transformers import AutoModel

name, out = sys.argv[1:]
if name == "distilbert":
    checkpoint = "distilbert/distilbert-base-uncased"
    inputs = {key: torch.ones(2, 16, dtype=torch.int64) for key in ("input_ids", "attention_mask")}
    dynamic = {key: {0: "batch", 1: "length"} for key in inputs}
else:
    checkpoint = "facebook/dinov2-small"
    inputs, dynamic = {"pixel_values": torch.randn(2, 3, 224, 224)}, {"pixel_values": {0: "batch"}}
model = AutoModel.from_pretrained(checkpoint).eval()
torch.onnx.export(
    model, (), out, kwargs=inputs, dynamic_shapes=dynamic, output_names=["last_hidden_state"], external_data=False
)
