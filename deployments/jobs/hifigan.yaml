# The HiFi-GAN decoder of a Piper voice: 64 frames in, 16,384 audio samples out.
name: hifigan
model: hf://rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx
input_name: /Mul_7_output_0
output_name: /dec/Tanh_output_0
shape:
  /Mul_7_output_0: [1, 192, 64]
threads: 1
budget: 60s
