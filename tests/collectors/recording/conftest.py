import sys

import pytest


@pytest.fixture(autouse=True)
def _nothing_is_compiled():
    """The recorder marks no modules once its process has compiled, as an earlier test may have."""
    getattr(sys.modules.get("torch._dynamo.utils"), "counters", {}).clear()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if not pytest.importorskip("torch").cuda.is_available() and request.param == "cuda":
        pytest.skip("needs a GPU")
    return request.param
