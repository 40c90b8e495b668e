"""Kernel families for NVIDIA GPUs. They take the processor families' tasks, and write CUDA C++."""

from typing import Any

from tvmflow.kernels.cuda.attention import CudaAttention
from tvmflow.kernels.cuda.family import CudaFamily
from tvmflow.kernels.cuda.libraries import CublasLt, Cudnn
from tvmflow.kernels.cuda.maps import CudaChain, CudaPooling, CudaResizing
from tvmflow.kernels.cuda.products import Dots, Tiles
from tvmflow.kernels.cuda.reductions import CudaNorms, CudaReducing

ALL: list[CudaFamily[Any]] = [
    Tiles(),
    Dots(),
    CublasLt(),
    Cudnn(),
    CudaAttention(),
    CudaNorms(),
    CudaReducing(),
    CudaPooling(),
    CudaResizing(),
    CudaChain(),
]
