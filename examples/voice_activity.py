"""Prints when someone speaks, with Silero: python examples/voice_activity.py BUNDLE FILE.wav"""

import itertools
import sys
import wave

import numpy as np

import tvmflow_runtime

with wave.open(sys.argv[2]) as file:
    rate = file.getframerate()
    if (file.getnchannels(), file.getsampwidth()) != (1, 2) or rate not in (8000, 16000):
        sys.exit("error: the file must be mono, of 16 bits, and at 8 or 16 kHz")
    sound = np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)

# Silero takes 32 ms at a time, after the 4 ms before them.
hop, overlap = rate * 32 // 1000, rate * 4 // 1000
padded = np.pad(sound, (overlap, hop))
stream = tvmflow_runtime.load(sys.argv[1]).stream()


def is_speech(start: int) -> bool:
    chunk = padded[None, start : start + overlap + hop]
    return stream.run({"input": chunk, "sr": np.array(rate)})["output"].item() > 0.5


for speaks, (first, *others) in itertools.groupby(range(0, len(sound), hop), is_speech):
    if speaks:
        print(f"{first / rate:.2f} s to {(first + hop * (1 + len(others))) / rate:.2f} s")
