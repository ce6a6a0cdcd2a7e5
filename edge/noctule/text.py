"""Users' text on a terminal."""


def printable(text: str) -> str:
    """The text with control characters escaped, so that it cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
