import os
import signal
import subprocess
import sys

import psutil
import pytest

from kernelscope.harness import process_tree as module
from kernelscope.harness.process_tree import process_tree, send_signal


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
    monkeypatch.setattr(module, "_unrelated", {(pid, "of an earlier process") for pid in descendants})
    assert [process.pid for process in process_tree(shell.root)] == [shell.pid, *descendants]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_an_unrelated_process_is_read_once(shell, monkeypatch):
    process_tree(shell.root)
    read, ppid = [], psutil.Process.ppid
    monkeypatch.setattr(psutil.Process, "ppid", lambda process: read.append(process.pid) or ppid(process))
    process_tree(shell.root)
    assert (shell.pid in read, os.getppid() in read) == (True, False)
