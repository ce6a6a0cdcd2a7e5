"""The peer of `run`, in vectorised NumPy and scikit-learn: numpy_pipeline.py TREE CAPTURE OUTPUT

Each second it labels the pulses, and writes a record for each label. It does less than `run`: it counts labels where
`run` weighs evidence, and has no unknown emitters, PRI types or link budget. It borrows Noctule's reader.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

from noctule.files import open_pdws

tree, leaf_labels = pickle.loads(Path(sys.argv[1]).read_bytes())
leaf_labels = leaf_labels.astype(np.uint8)  # so that the sort is a radix sort


def describe(parts):
    toa, *columns = map(np.concatenate, zip(*parts, strict=True))
    label = leaf_labels.take(tree.apply(np.column_stack(columns), check_input=False))
    records = []
    for rows in np.split(np.argsort(label, kind="stable"), np.bincount(label).cumsum()[:-1]):
        if len(rows) >= 5:
            rf, pd, amp, *doa = (column[rows[:: len(rows) // 256 + 1]] for column in columns)
            bearing = np.angle(np.exp(1j * np.radians(doa)).sum(), deg=True)
            medians = np.median([rf, pd, amp], axis=1)
            records.append([len(rows), rf.min(), rf.max(), *medians, bearing, np.median(np.diff(toa[rows[-1024:]]))])
    return np.array(records, np.float32).tobytes()


with open_pdws(sys.argv[2]) as reader, Path(sys.argv[3]).open("wb") as output:
    parts, end = [], 10**9
    for block in reader.blocks():
        columns = [column for column in (block.toa, block.rf, block.pd, block.amp, block.doa) if column is not None]
        cut = block.toa.searchsorted(end)
        parts.append([column[:cut] for column in columns])
        if cut < len(block):
            output.write(describe(parts))
            parts, end = [[column[cut:] for column in columns]], end + 10**9
    output.write(describe(parts))
