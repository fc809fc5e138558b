"""Runs the plain scripts in `scripts/`. They start side by side, and are then measured one at a time."""

import os
import re
import signal
import statistics
import subprocess
import threading
import time
from itertools import pairwise
from pathlib import Path

import psutil

from kernelscope.harness.process_tree import process_tree, send_signal

FOLDER = Path(__file__).resolve().with_name("scripts")
NAMES = sorted(path.stem for path in FOLDER.glob("*.py"))
CLOCK = re.compile(r"step (\d+) .* clock ([\d.]+)")


class Run:
    """A command is suspended at each line that matches `stop_at`, once for each pattern, until `resume`."""

    def __init__(self, command, folder, stop_at=(), variables=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.lines, self._stop_at, self._has_stopped = [], list(stop_at), threading.Event()
        self.seconds, self._resumed = 0.0, time.monotonic()  # that it has run
        environment = {**os.environ, "PYTHONUNBUFFERED": "1", **(variables or {})}
        self.process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self._root = psutil.Process(self.process.pid)
        threading.Thread(target=self._read, daemon=True).start()

    def wait(self):
        """Waits until it is suspended or has ended, and returns the seconds that it has run."""
        self._has_stopped.wait()
        return self.seconds

    def resume(self):
        if self.process.poll() is None:
            self._has_stopped.clear()
            self._resumed = time.monotonic()
            self.signal(signal.SIGCONT)
        return self

    def signal(self, number):
        send_signal(process_tree(self._root), number)

    def own_step_ms(self, seconds):
        """Lets the script run for a while. Returns the step time by its own clock, or None if it failed.

        That is the median between the lines that it logs, which leaves out a checkpoint at the end of an epoch.
        """
        start, clocks = len(self.lines), []
        self.resume()
        while self.process.poll() is None and (len(clocks) < 2 or clocks[-1][1] - clocks[0][1] < seconds):
            time.sleep(0.05)
            clocks = self._clocks(start)[1:]
        self.signal(signal.SIGSTOP)
        steps_ms = [1000 * (end - start) / (last - first) for (first, start), (last, end) in pairwise(clocks)]
        return statistics.median(steps_ms) if steps_ms else None

    def last_step_ms(self, seconds):
        """Returns the mean step time by the script's own clock, over the last seconds that it has logged."""
        clocks = self._clocks(0)
        last, end = clocks[-1]
        first, start = next(each for each in clocks if end - each[1] <= seconds or each is clocks[-2])
        return 1000 * (end - start) / (last - first)

    def end(self):
        self.signal(signal.SIGKILL)

    def _clocks(self, first_line):
        return [(int(each[1]), float(each[2])) for each in map(CLOCK.search, self.lines[first_line:]) if each]

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line)
            if self._stop_at and re.search(self._stop_at[0], line):
                self._stop_at.pop(0)
                self.signal(signal.SIGSTOP)
                self._note_stop()
        self.process.wait()
        self._note_stop()

    def _note_stop(self):
        self.seconds += time.monotonic() - self._resumed
        self._has_stopped.set()


def print_table(titles, rows):
    print(*(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows)), "", sep="\n", flush=True)
