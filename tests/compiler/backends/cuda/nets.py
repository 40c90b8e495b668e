import numpy as np
import onnx

from tests.models import parse


def mlp() -> onnx.ModelProto:
    """One row takes other kernels than several do. `same` is an output that no kernel writes."""
    return parse(
        """mlp(float[n, 64] x) => (float[n, 10] y, float[n, 64] same) {
            a = Gemm<transB = 1>(x, w1, b1)
            b = Relu(a)
            c = Gemm<transB = 1>(b, w2)
            y = Softmax(c)
            same = Identity(x)
        }""",
        w1=(10, 64),
        b1=(10,),
        w2=(10, 10),
    )


def convnet() -> onnx.ModelProto:
    return parse(
        """convnet(float[1, 3, 12, 12] x) => (float[1, 5] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
            b = Relu(a)
            c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
            d = GlobalAveragePool(c)
            e = Flatten(d)
            y = MatMul(e, w2)
        }""",
        w1=(8, 3, 3, 3),
        b1=(8,),
        w2=(8, 5),
    )


def encoder() -> onnx.ModelProto:
    """An embedding, attention with two heads, a norm and a GELU, on any number of tokens."""
    return parse(
        """encoder(int64[1, n] ids) => (float[1, n, 32] y) {
            x = Gather(table, ids)
            q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
            q4 = Reshape(q, heads)  k4 = Reshape(k, heads)  v4 = Reshape(v, heads)
            qh = Transpose<perm = [0, 2, 1, 3]>(q4)
            kh = Transpose<perm = [0, 2, 3, 1]>(k4)
            vh = Transpose<perm = [0, 2, 1, 3]>(v4)
            scores = MatMul(qh, kh)
            weights = Softmax(scores)
            mixed = MatMul(weights, vh)
            rows = Transpose<perm = [0, 2, 1, 3]>(mixed)
            joined = Reshape(rows, whole)
            projected = MatMul(joined, wo)
            summed = Add(projected, x)
            normed = LayerNormalization(summed, gain, shift)
            wide = MatMul(normed, wf)
            bent = Erf(wide)
            y = Mul(wide, bent)
        }""",
        table=(50, 32),
        **dict.fromkeys(("wq", "wk", "wv", "wo", "wf"), (32, 32)),
        gain=(32,),
        shift=(32,),
        heads=np.array([1, -1, 2, 16]),
        whole=np.array([1, -1, 32]),
    )


def vocoder() -> onnx.ModelProto:
    return parse(
        """vocoder(float[1, 16, frames] x) => (float[1, 1, samples] y) {
            a = LeakyRelu(x)
            b = ConvTranspose<strides = [4], pads = [2, 2]>(a, w1, b1)
            c = LeakyRelu(b)
            d = Conv<pads = [3, 3], dilations = [3]>(c, w2)
            e = Add(b, d)
            f = Conv<pads = [3, 3]>(e, w3)
            y = Tanh(f)
        }""",
        w1=(16, 8, 8),
        b1=(8,),
        w2=(8, 8, 3),
        w3=(1, 8, 7),
    )
