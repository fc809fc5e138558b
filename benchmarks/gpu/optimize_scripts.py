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
from kernelscope.trials.measurement import why_not
from kernelscope.trials.optimization import BASELINES, FixSearch
from kernelscope.trials.result import Optimization
from kernelscope.trials.scripts import Script, ScriptPool
from kernelscope_analysis.formatting import duration

OWN_SECONDS = 1


def command(name, options):
    return [sys.executable, f"{name}.py", *["--tiny"] * options.tiny]


def copy(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(FOLDER / f"{name}.py", folder)
    return folder


def search(name, pool, options):
    """Yields the result at the same precision, and with TF32 and BF16 allowed."""

    def tell(attempt):
        print(f"{attempt.seconds:4.0f} s", name, *attempt_cells(attempt), sep=" | ", file=sys.stderr, flush=True)

    fix_search = FixSearch(pool, options.budget, tell)
    yield fix_search.run(allow_numerics=False, past_gains={})
    yield fix_search.go_on(options.total_budget, allow_numerics=True, past_gains={})


def time_again(name, pool, options):
    """Yields the results of an earlier search, with new timings."""
    results = [Optimization.from_json(path.read_bytes()) for path in sorted(options.again.glob(f"{name}/result?.json"))]
    pool.running(())
    baselines = [(fix.name,) for fix in BASELINES if not why_not(fix, pool)]
    contenders = [*baselines, *(tuple(best.fixes) for best in results)]
    pool.prepare(*contenders)
    times = pool.time(*contenders)
    plain = {fixes[0]: times.speedup(fixes).value for fixes in baselines}
    for best in results:
        best.compile_speedup, best.compile_graphs_speedup = (plain.get(fix.name) for fix in BASELINES)
        best.speedup, *best.speedup_range = times.speedup(tuple(best.fixes))
        best.step_ms_before, best.step_ms = times.step_ms(()), times.step_ms(tuple(best.fixes))
        yield best


def measure(name, options, timing_lock):
    folder, results = options.output / name, []
    try:
        with ScriptPool(Script(command(name, options), copy(name, folder / "original")), timing_lock) as pool:
            for best in (time_again if options.again else search)(name, pool, options):
                results.append(best)
                (folder / f"result{len(results)}.json").write_bytes(best.to_json())
                figures = map(gain, (best.compile_speedup, best.compile_graphs_speedup, best.speedup))
                print(name, duration(best.step_ms_before), *figures, best.fixes, file=sys.stderr)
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
    parser.add_argument("--again", type=Path, help="an earlier --output, whose fixes are timed without a search")
    options, timing_lock = parser.parse_args(), TimingLock()
    names = options.scripts or NAMES
    watchdog.POLL_SECONDS *= 8 * len(names)  # else watching so many sandboxes would keep this process busy
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(names)) as threads:
        options.output = (options.output or Path(scratch)).resolve()
        found = zip(names, threads.map(lambda name: measure(name, options, timing_lock), names), strict=True)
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
