"""Every kernel family, by the name that records store."""

from typing import Any

from tvmflow.kernels import cuda
from tvmflow.kernels.append import Appending
from tvmflow.kernels.attention import FusedAttention
from tvmflow.kernels.bfloat16_dot import Bfloat16Dot
from tvmflow.kernels.blockwise import Blockwise
from tvmflow.kernels.depthwise import Depthwise
from tvmflow.kernels.direct import Direct
from tvmflow.kernels.dot import Dot
from tvmflow.kernels.elementwise import Chain
from tvmflow.kernels.exact_winograd import ExactWinograd
from tvmflow.kernels.family import Family
from tvmflow.kernels.instance_norm import InstanceNormalizing
from tvmflow.kernels.integer import Integer
from tvmflow.kernels.integer_depthwise import IntegerDepthwise
from tvmflow.kernels.integer_matmul import IntegerAttention, IntegerProduct
from tvmflow.kernels.integer_winograd import IntegerWinograd
from tvmflow.kernels.matmul import BatchedProduct
from tvmflow.kernels.matvec import VectorAttention, VectorProduct
from tvmflow.kernels.normalize import Normalizing
from tvmflow.kernels.pool import Pooling
from tvmflow.kernels.recurrent import Recurrent
from tvmflow.kernels.reduce import Reducing
from tvmflow.kernels.resize import Resizing
from tvmflow.kernels.split_attention import SplitAttention
from tvmflow.kernels.strassen import Strassen
from tvmflow.kernels.streaming import Streaming
from tvmflow.kernels.winograd import Winograd

_ALL: list[Family[Any]] = [
    Direct(),
    Streaming(),
    Dot(),
    Integer(),
    Blockwise(),
    Bfloat16Dot(),
    Depthwise(),
    IntegerDepthwise(),
    Winograd(),
    IntegerWinograd(),
    ExactWinograd(),
    Strassen(),
    BatchedProduct(),
    FusedAttention(),
    IntegerProduct(),
    IntegerAttention(),
    VectorProduct(),
    VectorAttention(),
    SplitAttention(),
    Recurrent(),
    Normalizing(),
    InstanceNormalizing(),
    Pooling(),
    Reducing(),
    Resizing(),
    Chain(),
    Appending(),
    *cuda.ALL,
]
FAMILIES = {family.name: family for family in _ALL}
