"""Takes nvcc's place. Its "cubin" is a length, then a library with a `launch_NAME` for each kernel."""

import os
import re
import subprocess
import sys
from pathlib import Path

if "--list-gpu-code" in sys.argv:
    print("sm_80\nsm_86\nsm_90")
    sys.exit()
source, output = Path(sys.argv[-1]).read_text(), Path(sys.argv[sys.argv.index("-o") + 1])
source = re.sub(r"#include <(cuda|math_constants|type_traits).*", "", source).replace(
    "__shared__ alignas(64)", "static __attribute__((aligned(64)))"
)
# Copies are done at once here, so there is nothing to wait for.
source = re.sub(
    r"(__asm__|asm) (__volatile__|volatile)\(\s*\"cp\.async\.(commit|wait)_group.*?\);", "", source, flags=re.DOTALL
)
for name, body in re.findall(r"(\w+)\([^()]*\) \{\n(.*?)^\}", source, re.DOTALL | re.MULTILINE):
    if re.search(rf"__global__ void (__launch_bounds__\([\d, ]+\) )?{name}\(", source):
        waits = bool(re.search(r"__syncthreads|__shfl|multiply_tile<|attend<|Group<\d+, (?!1,)", body))
        source += f"\nLAUNCH({name}, {int(waits)})"
# The emulator's folder comes first, for its primitives.cuh. A misaligned vector faults, as on a GPU.
here, folders = globals()["HERE"], [argument for argument in sys.argv if argument.startswith("-I")]
options = [f"-I{here}", *folders, "-include", f"{here}/device.h", *os.environ.get("EMULATOR_FLAGS", "").split()]
options += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-fno-strict-aliasing", "-fno-gnu-unique"]
command = ["g++", "-std=c++17", "-shared", "-fPIC", "-w", *options, "-o", output, "-x", "c++", "-"]
subprocess.run(command, input=source, text=True, check=True)
output.write_bytes(output.stat().st_size.to_bytes(8, "little") + output.read_bytes())
