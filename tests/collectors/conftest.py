import inspect
from functools import partialmethod
from tempfile import TemporaryFile
from types import SimpleNamespace

import pytest

from kernelscope.evaluation import audit, bench
from kernelscope.harness import child_process
from kernelscope.harness.sandbox import Sandbox
from tests.collectors.clock import simulate_time


@pytest.fixture
def simulated_time(monkeypatch):
    """An evaluation and the children that it starts share a clock that only their sleeps move, whatever the load."""
    with TemporaryFile() as file:
        file.truncate(8)
        simulate_time(judges_time := SimpleNamespace(), file.fileno())
        in_child = f"{inspect.getsource(simulate_time)}import time; simulate_time(time, {file.fileno()}); "
        monkeypatch.setattr(audit, "time", judges_time)
        monkeypatch.setattr(bench, "time", judges_time)
        monkeypatch.setattr(child_process, "BOOTSTRAP", in_child + child_process.BOOTSTRAP)
        monkeypatch.setattr(Sandbox, "popen", partialmethod(Sandbox.popen, pass_fds=[file.fileno()]))
        yield
