"""Tiny decoders of Llama's kind, in the forms that Optimum and ONNX Runtime's model builder write."""

import numpy as np
import onnx
import onnxruntime

from tests import models

VOCABULARY, HEADS, SHARED, DEPTH, WIDE = 60, 6, 2, 16, 40
HIDDEN, LONGEST = HEADS * DEPTH, 700
_FREQUENCIES = (100.0 ** -(np.arange(0, DEPTH, 2) / DEPTH)).astype(np.float32)
_CONSTANTS = {"zero": 0, "one": 1, "at0": [0], "at1": [1], "at2": [2], "at3": [3], "last": [-1], "at12": [1, 2]}
_CONSTANTS |= {"half": [DEPTH // 2], "depth": [DEPTH], "heads": [0, 0, -1, DEPTH], "merged": [0, 0, HIDDEN]}
_CONSTANTS |= {"repeats": [1, 1, HEADS // SHARED, 1, 1], "all_heads": [0, HEADS, -1, DEPTH]}

_OPTIMUM = """
    past_shape = Shape(past_0_key)  past = Gather(past_shape, two_)
    ids_shape = Shape(input_ids)  fresh = Gather(ids_shape, one)  total = Add(past, fresh)
    places = Range(past, total, one)  rows = Unsqueeze(places, at1)  columns = Range(zero, total, one)
    causal = LessOrEqual(columns, rows)
    flags = Cast<to = 9>(attention_mask)  taken = Gather<axis = 1>(flags, columns)  unpadded = Unsqueeze(taken, at12)
    seen = And(causal, unpadded)  bias = Where(seen, nothing, lowest)
    real = Cast<to = 1>(position_ids)  column = Unsqueeze(real, at2)  turns = Mul(column, frequencies)
    angles = Concat<axis = -1>(turns, turns)  by_head = Unsqueeze(angles, at1)  cos = Cos(by_head)  sin = Sin(by_head)
"""
_ROTATED = """
    @a = Slice(@h, at0, half, at3)  @b = Slice(@h, half, depth, at3)  @n = Neg(@b)  @s = Concat<axis = -1>(@n, @a)
    @c = Mul(@h, cos)  @t = Mul(@s, sin)  @r = Add(@c, @t)
"""
_OPTIMUM_ATTENTION = "".join(
    [
        *(f"{x}p# = Reshape({x}#, heads)  {x}#h = Transpose<perm = [0, 2, 1, 3]>({x}p#)\n" for x in "qkv"),
        *(_ROTATED.replace("@", f"{x}#") for x in "qk"),
        "present_#_key = Concat<axis = -2>(past_#_key, k#r)  present_#_value = Concat<axis = -2>(past_#_value, v#h)\n",
        *(
            f"{x}u# = Unsqueeze(present_#_{x}, at2)  {x}e# = Expand({x}u#, repeats)\n"
            f"{x}s# = Reshape({x}e#, all_heads)\n"
            for x in ("key", "value")
        ),
        """kt# = Transpose<perm = [0, 1, 3, 2]>(keys#)  qs# = Mul(q#r, root)  ks# = Mul(kt#, root)
        scores# = MatMul(qs#, ks#)  masked# = Add(scores#, bias)  soft# = Softmax<axis = -1>(masked#)
        nan# = IsNaN(soft#)  shares# = Where(nan#, nothing, soft#)  mixed# = MatMul(shares#, values#)
        back# = Transpose<perm = [0, 2, 1, 3]>(mixed#)  attended# = Reshape(back#, merged)
        """,
    ]
)
_LENGTHS = """
    counts = ReduceSum(attention_mask, at1)  lasts = Sub(counts, one)  seqlens_k = Cast<to = 6>(lasts)
    mask_shape = Shape(attention_mask)  total = Gather(mask_shape, one)  total_sequence_length = Cast<to = 6>(total)
"""
_GROUPED_ATTENTION = f"""
    attended#, present_#_key, present_#_value = com.microsoft.GroupQueryAttention
        <num_heads = {HEADS}, kv_num_heads = {SHARED}, do_rotary = 1>
        (q#, k#, v#, past_#_key, past_#_value, seqlens_k, total_sequence_length, cosines, sines)
"""
_NORM = """
    @2 = Pow(@, two)  @m = ReduceMean(@2, last)  @e = Add(@m, epsilon)  @r = Sqrt(@e)  @i = Div(unit, @r)
    @u = Mul(@, @i)  @n = Mul(gain, @u)
"""
_FEED_FORWARD = """
    gate# = MatMul(y#n, wg#)  open# = Sigmoid(gate#)  silu# = Mul(gate#, open#)  up# = MatMul(y#n, wu#)
    gated# = Mul(silu#, up#)  down# = MatMul(gated#, wd#)
"""


def decoder(form: str = "optimum", layers: int = 2) -> onnx.ModelProto:
    """The form "grouped" has GroupQueryAttention and a mask, and "lengths" that operator's lengths as inputs."""
    inputs = {
        "optimum": "int64[batch, whole] attention_mask, int64[batch, fresh] position_ids",
        "grouped": "int64[batch, whole] attention_mask",
        "lengths": "int32[batch] seqlens_k, int32 total_sequence_length",
    }[form]
    body = "x0 = Gather(table, input_ids)" + {"optimum": _OPTIMUM, "grouped": _LENGTHS, "lengths": ""}[form]
    weights = {"table": models.normal(VOCABULARY, HIDDEN), "head": (HIDDEN, VOCABULARY)}
    shapes = {"wq": (HIDDEN, HIDDEN), "wk": (HIDDEN, SHARED * DEPTH), "wv": (HIDDEN, SHARED * DEPTH)}
    shapes |= {"wo": (HIDDEN, HIDDEN), "wg": (HIDDEN, WIDE), "wu": (HIDDEN, WIDE), "wd": (WIDE, HIDDEN)}
    for layer in range(layers):
        text = _NORM.replace("@", "x#") + "".join(f"{x}# = MatMul(x#n, w{x}#)\n" for x in "qkv")
        text += _OPTIMUM_ATTENTION if form == "optimum" else _GROUPED_ATTENTION
        text += "o# = MatMul(attended#, wo#)  y# = Add(x#, o#)" + _NORM.replace("@", "y#") + _FEED_FORWARD
        body += f"{text} x{layer + 1} = Add(y#, down#)\n".replace("#2", "#_2").replace("#", str(layer))
        for name, shape in shapes.items():
            weights[f"{name}{layer}"] = models.normal(*shape, seed=len(weights)) * np.float32(shape[0] ** -0.5)
    body += _NORM.replace("@2", "@_2").replace("@", f"x{layers}") + f"logits = MatMul(x{layers}n, head)"

    angles = np.arange(LONGEST, dtype=np.float32)[:, None] * _FREQUENCIES
    weights |= {"cosines": np.cos(angles), "sines": np.sin(angles), "frequencies": _FREQUENCIES}
    weights |= {name: np.array(value, np.int64) for name, value in (_CONSTANTS | {"two_": 2}).items()}
    reals = {
        "nothing": 0,
        "lowest": np.finfo(np.float32).min,
        "two": 2,
        "unit": 1,
        "epsilon": 1e-5,
        "root": DEPTH**-0.25,
    }
    weights |= {name: np.array(value, np.float32) for name, value in reals.items()}
    weights["gain"] = 1 + models.normal(HIDDEN) / 8
    caches = [f"{layer}_{kind}" for layer in range(layers) for kind in ("key", "value")]
    pasts = ", ".join(f"float[batch, {SHARED}, cached, {DEPTH}] past_{name}" for name in caches)
    presents = ", ".join(f"float[batch, {SHARED}, whole, {DEPTH}] present_{name}" for name in caches)
    signature = (
        f"(int64[batch, fresh] input_ids, {inputs}, {pasts}) => (float[batch, fresh, {VOCABULARY}] logits, {presents})"
    )
    model = models.parse(f"decoder{signature} {{ {body} }}", **weights)
    model.opset_import.add(domain="com.microsoft", version=1)
    _use_exporters_names(model.graph, caches)
    return model


def _use_exporters_names(graph, caches):
    stems = {"past": "past_key_values", "present": "present"}
    names = {f"{old}_{name}": f"{new}.{name.replace('_', '.')}" for name in caches for old, new in stems.items()}
    for value in (*graph.input, *graph.output):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:], node.output[:] = ([names.get(name, name) for name in side] for side in (node.input, node.output))
    used = {name for node in graph.node for name in node.input}
    weights = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.ClearField("initializer")
    graph.initializer.extend(weights)


def tokens(batch: int, count: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, VOCABULARY, (batch, count))


class Reference:
    """ONNX Runtime, with its cache handed back at each step, and a mask and positions as transformers makes them."""

    def __init__(self, model: onnx.ModelProto, batch: int = 1) -> None:
        self.session = onnxruntime.InferenceSession(model.SerializeToString())
        self.names = [value.name for value in model.graph.input]
        self.state = {name: np.zeros((batch, SHARED, 0, DEPTH), np.float32) for name in self.names if "past" in name}
        self.mask = np.zeros((batch, 0), np.int64)
        self.is_grouped = any(node.op_type == "GroupQueryAttention" for node in model.graph.node)

    def step(self, ids: np.ndarray, flags: np.ndarray | None = None) -> np.ndarray:
        if self.is_grouped and min(*ids.shape) > 1 and self.mask.size:  # which its GroupQueryAttention refuses
            return np.hstack([self.step(column) for column in np.hsplit(ids, ids.shape[1])])
        self.mask = np.hstack([self.mask, np.ones_like(ids) if flags is None else flags])
        known = {
            "attention_mask": self.mask,
            "position_ids": (self.mask.cumsum(1) - self.mask)[:, -ids.shape[1] :],
            "seqlens_k": self.mask.sum(1, dtype=np.int32) - 1,
            "total_sequence_length": np.array(self.mask.shape[1], np.int32),
        }
        self.feed = {name: (known | self.state | {"input_ids": ids})[name] for name in self.names}
        logits, *present = self.session.run(None, self.feed)
        self.state = dict(zip(self.state, present, strict=True))
        return logits
