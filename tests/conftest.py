"""What holds for every test: which ones `--fast` leaves out, the order of the files, and which skips CI allows."""

import gc
import os
import sys
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from kernelscope.harness.start_up import frozen_imports
from tests import templates
from tests.shared import NO_SHARED

# These start a server, a browser or PyTorch.
SLOW_FIXTURES = {"processes", "server", "team", "browser", "judge", "judge_alone"}

# The tests already use every core, and the idle threads of OpenMP and OpenBLAS spin. Child processes inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Django's queries make many short-lived objects, and by default every 700 new ones start a search for garbage.
gc.set_threshold(50_000)

# Hypothesis would otherwise fail a test for being slow, as any test is on a busy machine.
settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out the slow tests, and those that need PyTorch")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """One more than the cores, to use the time in which a test waits for a server or a browser."""
    return (yield) + (not config.getoption("fast"))


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # xdist's workers inherit it
        folder = TemporaryDirectory(prefix="kernelscope-templates-")
        config.add_cleanup(folder.cleanup)
        os.environ[templates.FOLDER_VARIABLE] = folder.name
    if config.getoption("fast"):
        sys.modules["torch"] = None  # so that the same tests run whether or not it is installed


def pytest_itemcollected(item):
    if {"db", "transactional_db"} & set(item.fixturenames) or item.get_closest_marker("django_db"):
        item.add_marker("database")
    if SLOW_FIXTURES & set(item.fixturenames) or item.get_closest_marker("database"):
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Files with slow tests go first, so that no core is left with a long file at the end."""
    yield
    slow = [item for item in items if item.get_closest_marker("slow")]
    if config.getoption("fast"):
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    else:
        slow_files = {item.path for item in slow}
        items.sort(key=lambda item: (item.path not in slow_files, item.path))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports Django and PyTorch, whose objects the garbage collector need never search."""
    with frozen_imports():
        return (yield)


def _fail_if_skipped_in_ci(report, config):
    """A test that never runs proves nothing, so in CI it may skip only for want of a GPU or of ../shared."""
    is_strict = os.environ.get("CI") == "true" and not config.getoption("fast")
    if not (is_strict and report.skipped) or hasattr(report, "wasxfail"):
        return
    if not (reason := report.longrepr[2]).endswith(NO_SHARED):
        report.outcome = "failed"
        report.longrepr = f"CI does not allow this skip. {reason}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("gpu"):
        _fail_if_skipped_in_ci(report, item.config)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    _fail_if_skipped_in_ci(report, collector.config)
    return report
