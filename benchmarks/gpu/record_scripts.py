"""What `kernelscope record` adds to each plain script's start-up, and its step time beside the script's own.

The scripts take their counters side by side, to save time, so one by itself is quicker than the table says.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from script_runs import FOLDER, NAMES, Run, print_table

from kernelscope_analysis import analyze

OWN_SECONDS = 1.5


def start(name, options, folder):
    script = [sys.executable, str(FOLDER / f"{name}.py"), *["--tiny"] * options.tiny]
    record = [sys.executable, "-m", "kernelscope", "record", "-o", "run.zip", "--", *script]
    stops = ["Kernelscope: recording", "Taking counters"]
    return Run(script, folder / name / "own", ["step 20 "]), Run(record, folder / name, stops)


def main(before_timing=lambda: None, after_timing=lambda: None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", metavar="SCRIPT", help=f"of {', '.join(NAMES)}; by default, all")
    parser.add_argument("--tiny", action="store_true", help="one narrow layer each, to try this on a CPU")
    parser.add_argument("--output", type=Path, help="a folder for each bundle")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.output or Path(scratch)).resolve()
        runs = {name: start(name, options, folder) for name in options.scripts or NAMES}
        start_up = {name: own.wait() for name, (own, _) in runs.items()}
        for _, record in runs.values():
            record.wait()
        before_timing()
        own_ms, timeline = {}, {}
        for name, (own, record) in runs.items():
            own_ms[name], timeline[name] = own.own_step_ms(OWN_SECONDS), record.resume().wait()
            print(f"{name}: {start_up[name]:.1f} s, {own_ms[name]} ms, {timeline[name]:.1f} s", file=sys.stderr)
        after_timing()
        for _, record in runs.values():
            record.resume()
        rows = []
        for name, (_, record) in runs.items():
            in_all = record.wait()
            (folder / name / "output.txt").write_text("".join(record.lines))
            if record.process.returncode:
                print(name, "failed:", *record.lines[-10:], file=sys.stderr)
                continue
            report = analyze(folder / name / "run.zip").report
            error, counted = (
                report.step.real_ms / own_ms[name] - 1,
                sum(bool(spot.counters) for spot in report.hotspots),
            )
            times = (start_up[name], timeline[name] - start_up[name], in_all - start_up[name])
            steps = [f"{own_ms[name]:.2f} ms", f"{report.step.real_ms:.2f} ms", f"{error:+.1%}"]
            rows.append([name, *(f"{each:.0f} s" for each in times), str(counted), *steps])
            print(*rows[-1], report.warnings, file=sys.stderr)
    titles = ["Script", "Start-up", "Added", "With counters", "Hotspots with counters", "Own step", "Recorded", "Error"]
    print_table(titles, rows)


if __name__ == "__main__":
    main()
