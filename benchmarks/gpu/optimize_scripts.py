"""What Optimize reaches on the plain scripts, beside adding torch.compile, and what its patch gives once applied.

The search with TF32 and BF16 goes on from the result of the search without them. All scripts compile side by side,
and are timed in turn. A patched script runs by itself, and is timed by its own clock.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from optimize import attempt_cells, gain
from script_runs import FOLDER, NAMES, Run, print_table

from kernelscope.harness import watchdog
from kernelscope.harness.sandbox import compiler_caches
from kernelscope.harness.task import TaskError
from kernelscope.harness.timing import TimingLock
from kernelscope.trials.optimization import FixSearch
from kernelscope.trials.scripts import Script, ScriptPool
from kernelscope_analysis.formatting import duration

OWN_SECONDS = 1


def command(name, options):
    return [sys.executable, f"{name}.py", *["--tiny"] * options.tiny]


def copy(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(FOLDER / f"{name}.py", folder)
    return folder


def search(name, options, timing_lock):
    """Returns the result at the same precision, and with TF32 and BF16 allowed."""
    folder, results = options.output / name, []

    def tell(attempt):
        print(f"{attempt.seconds:4.0f} s", name, *attempt_cells(attempt), sep=" | ", file=sys.stderr, flush=True)

    def keep(best):
        results.append(best)
        (folder / f"result{len(results)}.json").write_bytes(best.to_json())
        figures = map(gain, (best.compile_speedup, best.compile_graphs_speedup, best.speedup))
        print(f"{best.seconds:4.0f} s", name, duration(best.step_ms_before), *figures, best.fixes, file=sys.stderr)

    try:
        with ScriptPool(Script(command(name, options), copy(name, folder / "original")), timing_lock) as pool:
            fix_search = FixSearch(pool, options.budget, tell)
            keep(fix_search.run(allow_numerics=False, past_gains={}))
            keep(fix_search.go_on(options.total_budget, allow_numerics=True, past_gains={}))
            if (caches := pool._sandbox.folder / ".cache").exists():
                shutil.move(caches, folder / ".cache")
    except TaskError as error:
        print(f"{name} cannot be tried. {error}", file=sys.stderr)
    return results


def start_patched(name, number, best, options):
    folder = copy(name, options.output / name / f"patched{number}")
    if best and best.code:
        subprocess.run(["git", "apply", "-"], input=best.code.patch.encode(), cwd=folder, check=False)
    return Run(command(name, options), folder, ["step 40 "], compiler_caches(options.output / name))


def row(name, exact, narrow, own_ms):
    patched = [own_ms[0] / ms if ms and own_ms[0] else None for ms in own_ms[1:]]
    gains = [exact.compile_speedup, exact.compile_graphs_speedup, exact.speedup, patched[0], narrow.speedup, patched[1]]
    return [name, duration(exact.step_ms_before)], gains, [", ".join(each.fixes) for each in (exact, narrow)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", metavar="SCRIPT", help=f"of {', '.join(NAMES)}; by default, all")
    parser.add_argument("--tiny", action="store_true", help="one narrow layer each, to try this on a CPU")
    parser.add_argument("--budget", type=float, default=600, help="seconds for the search at the same precision")
    parser.add_argument("--total-budget", type=float, default=1000, help="seconds for both searches")
    parser.add_argument("--output", type=Path, help="a folder for each result and patched script")
    options, timing_lock = parser.parse_args(), TimingLock()
    names = options.scripts or NAMES
    watchdog.POLL_SECONDS *= 8 * len(names)  # else watching so many sandboxes would keep this process busy
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(names)) as threads:
        options.output = (options.output or Path(scratch)).resolve()
        found = zip(names, threads.map(lambda name: search(name, options, timing_lock), names), strict=True)
        results = {name: pair for name, pair in found if len(pair) == 2}
        runs = {
            name: [start_patched(name, number, best, options) for number, best in enumerate([None, *pair])]
            for name, pair in results.items()
        }
        for run in (run for each in runs.values() for run in each):
            run.wait()
        rows = []
        for name, pair in results.items():
            own_ms = [run.own_step_ms(OWN_SECONDS) for run in runs[name]]
            for run in runs[name]:
                run.end()
            failures = [run.lines[-3:] for run, ms in zip(runs[name], own_ms, strict=True) if not ms]
            print(name, own_ms, *failures, file=sys.stderr, flush=True)
            rows.append(row(name, *pair, own_ms))
    columns = zip(*(gains for _, gains, _ in rows), strict=True)
    rows.append((["Geometric mean", ""], [all(each) and statistics.geometric_mean(each) for each in columns], ["", ""]))
    titles = ["Script", "Step", "torch.compile", "With reduce-overhead", "Optimize", "Patched", "With TF32 and BF16"]
    print_table([*titles, "Patched", "Fixes", "With TF32 and BF16"], [[*a, *map(gain, b), *c] for a, b, c in rows])
    sys.exit(len(results) < len(names))


if __name__ == "__main__":
    main()
