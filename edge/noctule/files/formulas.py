"""Keeps users' text from running as a formula in a spreadsheet, in a way that reading can undo."""

import re

# A cell that starts like this is run, unless an apostrophe comes first; and a spreadsheet set to another separator
# starts cells inside ours. A signed number is harmless.
_CELL_START = r"(^|[,;\t\r\n])"
_FORMULA = r"""(?=['" ]*(?![-+][0-9.]+\Z)[-=+@\t\r])"""
_TO_ESCAPE = re.compile(_CELL_START + _FORMULA)
_TO_UNESCAPE = re.compile(_CELL_START + "'" + _FORMULA)


def escape(text: str) -> str:
    """Text that already has the apostrophe gets one more, so that `unescape` can always take one off."""
    return _TO_ESCAPE.sub(r"\1'", text)


def unescape(cell: str) -> str:
    return _TO_UNESCAPE.sub(r"\1", cell)
