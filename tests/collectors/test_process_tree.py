import os
import signal
import subprocess
import sys

import psutil
import pytest

from kernelscope.harness import process_tree as module
from kernelscope.harness.process_tree import process_tree, send_signal
from tests.web.processes import wait_for


@pytest.fixture
def shell():
    """Each line that it is sent starts a child, which starts another."""
    loop = "while read line; do sh -c 'sleep 600 & echo $$ $!; wait' & done"
    with subprocess.Popen(["sh", "-c", loop], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as shell:
        shell.root = psutil.Process(shell.pid)
        yield shell
        send_signal(shell.root.children(recursive=True), signal.SIGKILL)


def start_two(shell):
    shell.stdin.write(b"\n")
    return [int(pid) for pid in shell.stdout.readline().split()]


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_descendants_that_start_between_two_searches_are_found_in_order(shell, monkeypatch, platform):
    monkeypatch.setattr(module, "sys", type("System", (), {"platform": platform}))
    assert process_tree(shell.root) == [shell.root]
    descendants = start_two(shell)
    assert [process.pid for process in process_tree(shell.root)] == [shell.pid, *descendants]


def test_a_descendant_that_reuses_an_unrelated_process_id_is_found(shell, monkeypatch):
    descendants = start_two(shell)
    unrelated = psutil.Process(), (1, module._running()[1])
    monkeypatch.setattr(module, "_known", {(pid, "of an earlier process"): unrelated for pid in descendants})
    assert [process.pid for process in process_tree(shell.root)] == [shell.pid, *descendants]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_process_is_read_again_only_once_its_parent_has_ended(shell, monkeypatch):
    child, orphan = start_two(shell)
    orphaned = process_tree(shell.root)[-1]
    read, ppid = [], psutil.Process.ppid
    monkeypatch.setattr(psutil.Process, "ppid", lambda process: read.append(process.pid) or ppid(process))
    process_tree(shell.root)
    assert not {shell.pid, child, orphan} & set(read)

    os.kill(child, signal.SIGKILL)
    wait_for(lambda: start_two(shell) and not psutil.pid_exists(child))  # the shell reaps it when it next wakes
    try:
        assert orphaned in process_tree(orphaned.parent())
    finally:
        orphaned.kill()
