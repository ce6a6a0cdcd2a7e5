"""Exports a network at each precision, and keeps those that match PyTorch on held-out pulses."""

import logging
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from noctule.engines.network import Description, Network, Precision
from noctule.engines.onnx_engine import OnnxEngine
from noctule.errors import NoctuleError
from noctule.pdw import Pdws
from noctule_export.pulseformer import examples
from noctule_export.pulseformer.fitting import Encoder, predict
from noctule_export.pulseformer.graph import write_graph
from noctule_export.pulseformer.layers import PulseFormer
from noctule_export.pulseformer.presets import MLP_EXPANSION, Preset
from noctule_export.pulseformer.quantising import quantise

MAX_LOSS = 0.003  # of accuracy

_REFERENCE_PULSES = 128
_CALIBRATION_BATCHES = 8
_CACHED_VALUES = 1 << 17  # in the widest tensor: 512 KiB, so that a layer's input and output stay in the cache
_MAX_CPU_BATCH = 256  # more is no faster, and makes the second opinion's time coarser

log = logging.getLogger("noctule")


def write_graphs(model: PulseFormer, typical_signals: NDArray[np.float32]) -> dict[Precision, bytes]:
    fp32 = write_graph(model)
    return {"fp32": fp32, "fp16": write_graph(model, np.float16), "int8": quantise(fp32, typical_signals)}


def export(model: PulseFormer, preset: Preset, encode: Encoder, training: Pdws, held_out: Pdws) -> Network:
    batches = examples.batches(training, np.random.default_rng(0))
    typical = np.concatenate([encode(next(batches)) for _ in range(_CALIBRATION_BATCHES)])
    widest = MLP_EXPANSION * max(stage.channels * stage.tokens for stage in preset.stages)
    batch = min(_CACHED_VALUES // widest, _MAX_CPU_BATCH)
    description = Description(preset=preset.name, features=tuple(encode.features), cpu_batch=batch)
    logits = predict(model, encode, held_out)
    network = Network(
        description, write_graphs(model, typical), held_out[:_REFERENCE_PULSES], logits[:_REFERENCE_PULSES]
    )
    return checked(network, held_out, _accuracy(logits, held_out))


def checked(network: Network, held_out: Pdws, expected: float) -> Network:
    """`network` without the graphs that fall short of PyTorch's `expected` accuracy, or of its reference outputs."""
    accuracy = {"pytorch": expected}
    for precision in network.graphs:
        try:
            found = _accuracy(OnnxEngine(network, precision).logits(held_out), held_out)
            if expected - found > MAX_LOSS:
                raise NoctuleError(f"it loses {100 * (expected - found):.2f} points of accuracy")
            accuracy[precision] = found
        except NoctuleError as error:
            if precision == "fp32":
                raise NoctuleError(f"the exported network does not match PyTorch: {error}") from error
            log.warning("the network's %s form is left out of the bundle: %s", precision, error)
    graphs = {precision: graph for precision, graph in network.graphs.items() if precision in accuracy}
    return replace(network, graphs=graphs, description=msgspec.structs.replace(network.description, accuracy=accuracy))


def _accuracy(logits: NDArray[np.float32], pdws: Pdws) -> float:
    return round(float(np.mean(logits.argmax(axis=1) == examples.labels_of(pdws))), 5)
