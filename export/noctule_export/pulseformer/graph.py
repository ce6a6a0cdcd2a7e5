"""Writes a trained network as an ONNX graph that is laid out for speed.

The layers are too narrow to fill a vector register, so tensors are (1, channel, token, pulse): every inner loop then
runs along the batch, and only the input and attention transpose. Batch norms, the MLP's shortcut and the attention
scale are folded into weights, and the FFT pair is a matrix product.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from noctule.engines.frontend import SIGNAL_SHAPE
from noctule.engines.network import BATCH_AXIS, INPUT, OUTPUT
from noctule_export.pulseformer import layers
from noctule_export.pulseformer.presets import Stage

OPSET = 17
_IR_VERSION = 8  # the one that goes with the opset; old runtimes refuse newer ones


class _Writer:
    def __init__(self, dtype: type[np.floating[Any]]) -> None:
        self.dtype = dtype
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: ArrayLike | Tensor, dtype: type[np.generic] | None = None) -> str:
        array = np.asarray(values.detach().numpy() if isinstance(values, Tensor) else values, dtype or self.dtype)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def node(self, kind: str, *inputs: str | float | Tensor, **attributes: Any) -> str:
        name = f"{kind}{len(self.nodes)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.constant(shape, np.int64))

    def pointwise(self, x: str, weight: Tensor, bias: Tensor) -> str:
        return self.node("Conv", x, weight[:, :, None, None], bias)

    def product(self, x: str, weight: Tensor, *bias: Tensor) -> str:
        """A pointwise layer as (channel, token x pulse). Unlike a lone Conv, it is not copied to another layout."""
        return self.node("Gemm", weight, self.reshape(x, weight.shape[1], -1), *(part[:, None] for part in bias))

    def token_conv(self, x: str, weight: Tensor, bias: Tensor | None, stride: int = 1, groups: int = 1) -> str:
        assert bias is not None
        return self.node("Conv", x, weight, bias, group=groups, strides=[stride, 1], pads=[1, 0, 1, 0])

    def staged(self, x: str, stage: Stage) -> str:
        return self.reshape(x, 1, stage.channels, stage.tokens, -1)

    def normalised(self, x: str, stage: Stage) -> str:
        """The means are matrix products, which run several times faster than ReduceMean."""
        mean = torch.full((1, stage.channels), 1 / stage.channels)
        centred = self.node("MatMul", torch.eye(stage.channels) - mean, self.reshape(x, stage.channels, -1))
        variance = self.node("Add", self.node("MatMul", mean, self.node("Mul", centred, centred)), layers.NORM_EPSILON)
        scaled = self.node("Mul", centred, self.node("Reciprocal", self.node("Sqrt", variance)))
        return self.staged(scaled, stage)

    def gelu(self, x: str) -> str:
        """In the form that both runtimes recognise and fuse."""
        gate = self.node("Add", self.node("Erf", self.node("Div", x, math.sqrt(2))), 1.0)
        return self.node("Mul", self.node("Mul", x, gate), 0.5)


def _folded(weight: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    assert norm.running_mean is not None and norm.running_var is not None
    return nn.utils.fuse_conv_bn_weights(
        weight, bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )


def _patches(out: _Writer, x: str, layer: layers.SignalPatches | layers.TokenConv, stage: Stage) -> str:
    if isinstance(layer, layers.TokenConv):
        return out.token_conv(x, layer.weight, layer.bias, stride=2)
    by_sample = out.node("Transpose", out.reshape(x, -1, math.prod(SIGNAL_SHAPE)), perm=[1, 0])
    windows = out.node("Gather", by_sample, out.constant(layer.windows, np.int64), axis=0)
    tokens = out.node("Transpose", out.node("MatMul", layer.weight, windows), perm=[1, 0, 2])
    return out.staged(out.node("Add", tokens, layer.bias.T[:, :, None]), stage)


def _sp_conv(out: _Writer, x: str, layer: layers.SpConv, stage: Stage) -> str:
    """Each half of the projection is applied to its own branch, so the concatenation becomes a sum."""
    from_filtered, from_local = layer.project.weight.chunk(2, dim=1)
    pointwise = out.staged(out.product(x, layer.pointwise.weight), stage)
    filtered = out.product(out.node("MatMul", layer.filter.matrices()[None], pointwise), from_filtered)
    bias = layer(torch.zeros(1, stage.tokens, stage.channels))[0, 0]  # all three biases, as they reach the output
    local = out.token_conv(x, from_local[:, :, None, None] * layer.depthwise.weight[:, 0], bias)
    return out.node("Add", out.staged(filtered, stage), local)


def _attention(out: _Writer, x: str, layer: layers.Attention, stage: Stage) -> str:
    """The keys' bias cancels in the softmax, and the values' passes straight through to the projection."""
    size = stage.channels // stage.heads
    (query, key, value), (query_bias, _, value_bias) = layer.qkv.weight.chunk(3), layer.qkv.bias.chunk(3)

    def heads(*projection: Tensor) -> str:
        projected = out.reshape(out.product(x, *projection), stage.channels * stage.tokens, -1)
        return out.reshape(out.node("Transpose", projected, perm=[1, 0]), -1, size, stage.tokens)

    queries = out.node("Transpose", heads(query / size**0.5, query_bias / size**0.5), perm=[0, 2, 1])
    weights = out.node("Softmax", out.node("MatMul", queries, heads(key)), axis=2)
    attended = out.node("MatMul", heads(value), out.node("Transpose", weights, perm=[0, 2, 1]))
    by_channel = out.node("Transpose", out.reshape(attended, -1, stage.channels * stage.tokens), perm=[1, 0])
    return out.staged(out.product(by_channel, layer.project.weight, layer.project(value_bias)), stage)


def _mlp(out: _Writer, x: str, layer: layers.InverseResidualMlp) -> str:
    x = out.gelu(out.pointwise(x, *_folded(layer.expand.weight, layer.expand.bias, layer.expand_norm)))
    with_shortcut = layer.depthwise.weight + torch.tensor([[0.0], [1.0], [0.0]])
    weight, bias = _folded(with_shortcut, layer.depthwise.bias, layer.depthwise_norm)
    x = out.token_conv(x, weight, bias, groups=len(weight))
    return out.pointwise(out.gelu(x), layer.reduce.weight, layer.reduce.bias)


def _stage(out: _Writer, x: str, layer: layers.EncoderStage) -> str:
    stage, mixer = layer.stage, layer.mixer
    x = _patches(out, x, layer.patches, stage)
    normal = out.normalised(x, stage)
    mixed = (
        _sp_conv(out, normal, mixer, stage)
        if isinstance(mixer, layers.SpConv)
        else _attention(out, normal, mixer, stage)
    )
    x = out.node("Add", x, mixed)
    return out.node("Add", x, _mlp(out, out.normalised(x, stage), layer.mlp))


def write_graph(network: layers.PulseFormer, dtype: type[np.floating[Any]] = np.float32) -> bytes:
    """A graph that computes in `dtype`. Its input and output are float32, with a dynamic batch."""
    out = _Writer(dtype)
    x = out.node("Cast", INPUT, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    for layer in network.stages:
        x = _stage(out, x, layer)
    last, head = layer.stage, network.head
    flat = out.reshape(out.normalised(x, last), head.in_features, -1)
    by_channel = torch.unflatten(head.weight, 1, (last.tokens, last.channels)).mT.flatten(1)
    logits = out.node("Gemm", flat, by_channel, head.bias, transA=1, transB=1)
    out.nodes.append(helper.make_node("Cast", [logits], [OUTPUT], OUTPUT, to=TensorProto.FLOAT))
    graph = helper.make_graph(
        out.nodes,
        "pulseformer",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [BATCH_AXIS, *SIGNAL_SHAPE])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [BATCH_AXIS, head.out_features])],
        out.constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())
