"""`make test-tensorrt` puts this on the path, so that TensorRT-RTX, which builds with no GPU, answers as `tensorrt`."""

import sys
from importlib import import_module

import_module("tensorrt_rtx_libs")
sys.modules[__name__] = import_module("tensorrt_rtx_bindings")
