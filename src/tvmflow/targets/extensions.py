"""x86's dot products, which only kernels with fewer bits use. A bundle needs one only if it has such a kernel.

They are not among `Hardware.features`, which records are filed under. LLVM knows these lists too, and a test compares
them, but the search reads them in processes that never load it.
"""

from functools import cache

from tvmflow_runtime.hardware import Hardware

_RAPIDS = "sapphirerapids emeraldrapids graniterapids graniterapids-d graniterapids_d diamondrapids novalake znver5"
_BF16 = f"{_RAPIDS} cooperlake znver4"
# The feature that each rests on, and the processors that have it.
EXTENSIONS = {
    "avxvnni": (
        "avx2",
        f"""{_RAPIDS} alderlake raptorlake meteorlake arrowlake arrowlake-s arrowlake_s lunarlake pantherlake
        wildcatlake gracemont sierraforest grandridge clearwaterforest""",
    ),
    "avx512vnni": (
        "avx512f",
        f"{_BF16} cascadelake icelake-client icelake_client icelake-server icelake_server rocketlake tigerlake",
    ),
    "avx512bf16": ("avx512bw", _BF16),
}


@cache
def extensions(hardware: Hardware) -> tuple[str, ...]:
    changes = hardware.attributes or ()
    return tuple(
        name
        for name, (base, cpus) in EXTENSIONS.items()
        if base in hardware.features and f"-{name}" not in changes
        if f"+{name}" in changes or hardware.cpu in cpus.split()
    )
