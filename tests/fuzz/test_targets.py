from pathlib import Path

import pytest

from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_past_findings_pass(name):
    seeds, check = TARGETS[name]
    findings = [path.read_bytes() for path in Path(__file__).parent.glob(f"findings/{name}-*")]
    for data in [b"", *seeds(), *findings]:
        check(data)
