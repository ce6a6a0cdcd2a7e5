"""What each JetPack provides."""

from typing import NamedTuple


class Board(NamedTuple):
    name: str
    python: str
    glibc_minor: int  # of the oldest glibc that the kit runs on
    machine: str = "aarch64"
    limits: tuple[str, ...] = ()  # on library versions


JETPACKS = {
    # It has glibc 2.35; `make test-kit` can have 2.34. NVIDIA's own packages for it are built on NumPy 1.
    "6": Board("JetPack 6", "3.10", 34, limits=("numpy<2",)),
    "7": Board("JetPack 7", "3.12", 39),
}
