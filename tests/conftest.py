import pytest

from noctule import native


@pytest.fixture(params=native.variants())
def variant(request):
    before = native.variant()
    native.use_variant(request.param)
    yield request.param
    native.use_variant(before)
