"""Writes a trained network as an ONNX graph that is laid out for speed.

The layers are too narrow to fill a vector register, so tensors are (1, channel, token, pulse): every inner loop then
runs along the batch, and only attention transposes. Batch norms, the MLP's shortcut and the attention scale are folded
into weights, and the FFT pair is a matrix product.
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

    def pointwise(self, x: str, weight: Tensor, *bias: Tensor) -> str:
        return self.node("Conv", x, weight[:, :, None, None], *bias, kernel_shape=[1, 1])

    def token_conv(self, x: str, layer: layers.TokenConv, weight: Tensor, bias: Tensor | None) -> str:
        assert bias is not None
        geometry = {"kernel_shape": layer.kernel_size, "strides": layer.stride, "pads": [1, 0, 1, 0]}
        return self.node("Conv", x, weight, bias, group=layer.groups, **geometry)

    def normalised(self, x: str, stage: Stage) -> str:
        """The means are matrix products, which run several times faster than ReduceMean."""
        mean = torch.full((1, stage.channels), 1 / stage.channels)
        centred = self.node("MatMul", torch.eye(stage.channels) - mean, self.reshape(x, stage.channels, -1))
        variance = self.node("Add", self.node("MatMul", mean, self.node("Mul", centred, centred)), layers.NORM_EPSILON)
        scaled = self.node("Mul", centred, self.node("Reciprocal", self.node("Sqrt", variance)))
        return self.reshape(scaled, 1, stage.channels, stage.tokens, -1)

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
        return out.token_conv(x, layer, layer.weight, layer.bias)
    order = _by_channel(stage)
    flat = out.reshape(x, -1, math.prod(SIGNAL_SHAPE))
    tokens = out.node("Gemm", (layer.weight * layer.mask)[order], flat, layer.bias[order, None], transB=1)
    return out.reshape(tokens, 1, stage.channels, stage.tokens, -1)


def _by_channel(stage: Stage) -> Tensor:
    """Where each value of a flat (channel, token) lies in a flat (token, channel)."""
    return torch.arange(stage.tokens * stage.channels).view(stage.tokens, -1).T.flatten()


def _sp_conv(out: _Writer, x: str, layer: layers.SpConv) -> str:
    pointwise = out.pointwise(x, layer.pointwise.weight, layer.pointwise.bias)
    filtered = out.node("MatMul", layer.filter.matrices()[None], pointwise)
    local = out.token_conv(x, layer.depthwise, layer.depthwise.weight, layer.depthwise.bias)
    return out.pointwise(out.node("Concat", filtered, local, axis=1), layer.project.weight, layer.project.bias)


def _attention(out: _Writer, x: str, layer: layers.Attention, stage: Stage) -> str:
    size = stage.channels // stage.heads

    def heads(part: int, scale: float = 1) -> str:
        projected = out.pointwise(x, layer.qkv.weight.chunk(3)[part] * scale, layer.qkv.bias.chunk(3)[part] * scale)
        by_pulse = out.node("Transpose", out.reshape(projected, stage.channels * stage.tokens, -1), perm=[1, 0])
        return out.reshape(by_pulse, -1, size, stage.tokens)

    scores = out.node("MatMul", out.node("Transpose", heads(0, size**-0.5), perm=[0, 2, 1]), heads(1))
    weights = out.node("Transpose", out.node("Softmax", scores, axis=2), perm=[0, 2, 1])
    attended = out.reshape(out.node("MatMul", heads(2), weights), -1, stage.channels * stage.tokens)
    by_channel = out.reshape(out.node("Transpose", attended, perm=[1, 0]), 1, stage.channels, stage.tokens, -1)
    return out.pointwise(by_channel, layer.project.weight, layer.project.bias)


def _mlp(out: _Writer, x: str, layer: layers.InverseResidualMlp) -> str:
    x = out.gelu(out.pointwise(x, *_folded(layer.expand.weight, layer.expand.bias, layer.expand_norm)))
    with_shortcut = layer.depthwise.weight + torch.tensor([[0.0], [1.0], [0.0]])
    x = out.token_conv(x, layer.depthwise, *_folded(with_shortcut, layer.depthwise.bias, layer.depthwise_norm))
    return out.pointwise(out.gelu(x), layer.reduce.weight, layer.reduce.bias)


def _stage(out: _Writer, x: str, layer: layers.EncoderStage) -> str:
    stage, mixer = layer.stage, layer.mixer
    x = _patches(out, x, layer.patches, stage)
    normal = out.normalised(x, stage)
    mixed = _sp_conv(out, normal, mixer) if isinstance(mixer, layers.SpConv) else _attention(out, normal, mixer, stage)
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
    logits = out.node("Gemm", flat, head.weight[:, _by_channel(last)], head.bias, transA=1, transB=1)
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
