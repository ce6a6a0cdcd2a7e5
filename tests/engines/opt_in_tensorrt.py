"""Real TensorRT on synthetic models of both presets. Only `make test-tensorrt` collects this file."""

from functools import cache

import numpy as np
import pytest
import tensorrt

from noctule.engines.network import PRECISIONS, Description, Network
from noctule.engines.tensorrt_engine import Gpu, TensorRtEngine, build_plan
from noctule.errors import NoctuleError
from noctule.pdw import FEATURES
from noctule_export.pulseformer.export import write_graphs
from noctule_export.pulseformer.fitting import Encoder, predict, repeatable
from noctule_export.pulseformer.layers import PulseFormer
from noctule_export.pulseformer.presets import PRESETS
from noctule_sim.synthesis import simulate

every_graph = pytest.mark.parametrize(("preset", "precision"), [(p, q) for p in PRESETS for q in PRECISIONS])


@cache
def untrained(preset):
    pdws, encode = simulate("low-overlap", 256), Encoder(FEATURES)
    with repeatable(0):
        model = PulseFormer(PRESETS[preset].stages, len(pdws.names)).eval()
    description = Description(preset=preset, features=FEATURES, cpu_batch=32)
    return Network(description, write_graphs(model, encode(pdws)), pdws, predict(model, encode, pdws))


@cache
def plan(preset, precision):
    return build_plan(tensorrt, untrained(preset).graphs[precision], precision)


@every_graph
def test_parses_and_builds(preset, precision):
    assert len(plan(preset, precision)) > 10_000


def test_a_graph_that_does_not_parse_is_refused():
    with pytest.raises(NoctuleError, match="cannot parse"):
        build_plan(tensorrt, untrained("compact").graphs["fp32"].replace(b"Softmax", b"Hardmix"), "fp32")


@pytest.mark.parametrize(
    "name",
    [
        "Runtime.deserialize_cuda_engine",
        "ICudaEngine.create_execution_context",
        "IExecutionContext.set_input_shape",
        "IExecutionContext.get_tensor_shape",
        "IExecutionContext.set_tensor_address",
        "IExecutionContext.execute_async_v3",
    ],
)
def test_the_calls_that_need_a_gpu_exist(name):
    owner, method = name.split(".")
    assert callable(getattr(getattr(tensorrt, owner), method))


@every_graph
def test_runs_like_pytorch(preset, precision):
    try:
        gpu = Gpu()
    except NoctuleError as error:
        pytest.skip(f"no GPU to run on: {error}")
    network = untrained(preset)
    logits = TensorRtEngine(gpu, plan(preset, precision), network, precision).logits(network.reference_pdws)
    np.testing.assert_allclose(logits, network.reference_logits, atol=0.2 if precision == "int8" else 0.03)
