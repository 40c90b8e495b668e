# A sentence encoder for two lengths. Under `tvmflow up` it is retuned every night.
name: minilm
model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
dim:
  batch_size: 1
  sequence_length: [64, 128]
threads: 1
budget: 10m
schedule: 0 3 * * *
