import pytest

from noctule.bundle import read_bundle
from support import GOLDEN


@pytest.fixture(scope="session")
def golden():
    """A bundle with a small network, trained on high-overlap."""
    return read_bundle(GOLDEN / "network-1.bundle")
