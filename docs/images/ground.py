"""Draws ground.svg, the live view at the end of a log: python docs/images/ground.py LOG BUNDLE"""

import io
import re
import sys
from pathlib import Path

from rich.console import Console

from noctule.bundle import read_bundle
from noctule_ground.receiver import Receiver
from noctule_ground.view import screen

WIDTH = 106

log, bundle = sys.argv[1:]
receiver = Receiver([read_bundle(bundle)])
list(receiver.read_log(log))
console = Console(file=io.StringIO(), width=WIDTH, record=True)
console.print(screen(receiver, width=WIDTH))
# Without its web fonts the picture loads nothing from elsewhere.
svg = re.sub(r"\s*@font-face \{.*?\}", "", console.export_svg(title="noctule ground"), flags=re.DOTALL)
Path(__file__).with_suffix(".svg").write_text(svg, encoding="utf-8")
