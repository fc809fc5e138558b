"""The predicted gain of fixing a slow loader, beside that of doing what the finding says. It also runs on a CPU."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from script_runs import Run, print_table

from kernelscope_analysis import analyze

SCRIPT = Path(__file__).resolve().with_name("slow_loader.py")
CORES = len(os.sched_getaffinity(0))
CASES = [  # what a batch does and for how many ms, the workers and the cores
    ("waits", 30, 0, CORES),
    ("waits", 30, 1, CORES),
    ("waits", 120, 4, CORES),
    ("computes", 30, 0, CORES),
    ("computes", 15, 0, 1),
    ("computes", 15, 1, 1),
    ("computes", 15, 4, 1),
    ("computes", 60, 4, 2),
]
ADVICE = {
    "workers": r"num_workers=(\d+),",
    "threads": r"set_num_threads\((\d+)\)",
    "cores": r"Give the process (\d+) cores",
}
OWN_SECONDS = 3


def own_ms(command, folder):
    run = Run(command, folder, ["step "])
    run.wait()
    step_ms = run.own_step_ms(OWN_SECONDS)
    run.end()
    return step_ms


def advised(stall, settings):
    changed = {}
    for name, pattern in ADVICE.items():
        if found := re.search(pattern, stall.advice + stall.code):
            changed[name] = int(found[1])
    return settings | changed


def script(work, settings):
    return [sys.executable, str(SCRIPT), work, *(f"--{name}={value}" for name, value in settings.items())]


def row(work, batch_ms, workers, cores, folder):
    settings = {"batch-ms": batch_ms, "workers": workers, "cores": cores, "threads": cores}
    command = script(work, settings)
    record = [sys.executable, "-m", "kernelscope", "record", "--counters=0", "-o", str(folder / "run.zip"), "--"]
    subprocess.run([*record, *command], check=True, stdout=subprocess.DEVNULL)
    report, before = analyze(folder / "run.zip").report, own_ms(command, folder)
    cells = [f"{work} for {batch_ms} ms", str(workers), str(cores)]
    cells += [f"{before:.1f} ms", f"{report.step.real_ms / before - 1:+.1%}"]
    stall = next((each for each in report.findings if each.cause == "input_stall"), None)
    if stall is None:
        return [*cells, "Missed", "", ""]
    fixed = advised(stall, settings)
    gain = f"{before / own_ms(script(work, fixed), folder):.2f}x" if fixed["cores"] <= CORES else "Needs more cores"
    low, high = stall.speedup_range
    return [*cells, stall.fix, f"{stall.speedup:.2f}x ({low:.2f} to {high:.2f})", gain]


def main():
    rows = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(row(*case, Path(folder)))
    print_table(["A batch", "Workers", "Cores", "Own step", "Recorded", "Fix", "Predicted", "Measured"], rows)


if __name__ == "__main__":
    main()
