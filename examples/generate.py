"""Answers a question with SmolLM2: python examples/generate.py BUNDLE QUESTION"""

import sys

import numpy as np
from tokenizers import Tokenizer

import tvmflow_runtime

model = tvmflow_runtime.load(sys.argv[1])
tokenizer = Tokenizer.from_file(str(model.file("tokenizer.json"))).compile()
ids = tokenizer.encode(f"<|im_start|>user\n{sys.argv[2]}<|im_end|>\n<|im_start|>assistant\n").ids

stream, reply = model.stream(), []
while len(reply) < 200:
    logits = stream.run({"input_ids": np.int64([ids])})["logits"]
    ids = [int(logits[0, -1].argmax())]
    if ids == [tokenizer.token_to_id("<|im_end|>")]:
        break
    reply += ids
print(tokenizer.decode(reply))
