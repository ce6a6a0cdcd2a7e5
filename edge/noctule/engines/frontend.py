"""From PDWs to the network's input, for training and inference alike. The C kernel is never shown a label."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from noctule.native import lib, pointer
from noctule.pdw import Pdws

IQ_SAMPLES: int = lib.NT_IQ_SAMPLES
SIGNAL_SHAPE: tuple[int, int] = (2, lib.NT_SIGNAL_LENGTH)

HYPOTHESES: dict[str, int] = {
    "PSK": lib.NT_MOD_PSK,
    "LFM": lib.NT_MOD_LFM,
    "NLFM": lib.NT_MOD_NLFM,
    "FSK": lib.NT_MOD_FSK,
    "LFM-FSK": lib.NT_MOD_LFM | lib.NT_MOD_FSK,
    "FSK-BPSK": lib.NT_MOD_FSK | lib.NT_MOD_PSK,
    "LFM-BPSK": lib.NT_MOD_LFM | lib.NT_MOD_PSK,
}
INFERENCE_HYPOTHESIS = HYPOTHESES["LFM"]

_READ = {"rf": lib.NT_READ_RF, "pd": lib.NT_READ_PD, "amp": lib.NT_READ_AMP, "doa": lib.NT_READ_DOA}


def front_end(
    pdws: Pdws,
    features: Collection[str],
    hypotheses: int | NDArray[np.uint8] = INFERENCE_HYPOTHESIS,
    out: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """Each pulse's signal, from `features` alone, under one hypothesis or one each. It fills the start of `out`."""
    shape = (len(pdws), *SIGNAL_SHAPE)
    signal = np.empty(shape, np.float32) if out is None else out[: len(pdws)].reshape(shape)
    each = np.full(len(pdws), hypotheses, np.uint8)
    lib.nt_front_end(pdws.c, pointer(each), sum(_READ[name] for name in set(features)), pointer(signal))
    return signal
