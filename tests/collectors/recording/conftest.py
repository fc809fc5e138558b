import sys

import pytest


@pytest.fixture(autouse=True)
def _nothing_is_compiled():
    """The recorder marks no modules once its process has compiled, as an earlier test may have."""
    getattr(sys.modules.get("torch._dynamo.utils"), "counters", {}).clear()
