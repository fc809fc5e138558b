"""What `kernelscope record` adds to each plain script's start-up, and its step time beside the script's own.

The script's own step is timed in a process without the recorder, just before the recording and just after it. The host
drifts between those, so the recorded step is also compared with what the script logs while the recorder times it.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from script_runs import FOLDER, NAMES, Run, print_table

from kernelscope.collection.recording.session import LONG_TIMING_S
from kernelscope_analysis import analyze

OWN_SECONDS = 2


def start(name, options, folder):
    script = [sys.executable, str(FOLDER / f"{name}.py"), *["--tiny"] * options.tiny]
    record = [sys.executable, "-m", "kernelscope", "record", "-o", "run.zip", *["--counters=0"] * options.no_counters]
    stops = ["Kernelscope: recording", "Taking counters"]
    return Run(script, folder / name / "own", ["step 20 "]), Run([*record, "--", *script], folder / name, stops)


def row(name, record, own_ms, start_up, timeline, folder):
    logged_ms = record.last_step_ms(LONG_TIMING_S)
    in_all = record.resume().wait()
    (folder / "output.txt").write_text("".join(record.lines))
    if record.process.returncode:
        sys.exit(f"{name} failed:\n{''.join(record.lines[-10:])}")
    report = analyze(folder / "run.zip").report
    cells = [
        name,
        *(f"{each:.0f} s" for each in (start_up, timeline - start_up, in_all - start_up)),
        str(sum(bool(spot.counters) for spot in report.hotspots)),
        " and ".join(f"{ms:.2f} ms" for ms in own_ms),
        f"{report.step.real_ms:.2f} ms",
        f"{report.step.real_ms / statistics.fmean(own_ms) - 1:+.1%}",
        f"{report.step.real_ms / logged_ms - 1:+.1%}",
    ]
    print(*cells, report.warnings, file=sys.stderr)
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", metavar="SCRIPT", help=f"of {', '.join(NAMES)}; by default, all")
    parser.add_argument("--tiny", action="store_true", help="one narrow layer each, to try this on a CPU")
    parser.add_argument("--no-counters", action="store_true", help="only the timelines, in a third of the time")
    parser.add_argument("--output", type=Path, help="a folder for each bundle")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.output or Path(scratch)).resolve()
        runs = {name: start(name, options, folder) for name in options.scripts or NAMES}
        start_up = {name: own.wait() for name, (own, _) in runs.items()}
        for _, record in runs.values():
            record.wait()
        own_ms, timeline = {}, {}
        for name, (own, record) in runs.items():
            before, timeline[name] = own.own_step_ms(OWN_SECONDS), record.resume().wait()
            own_ms[name] = before, own.own_step_ms(OWN_SECONDS)
            own.end()
            print(f"{name}: {start_up[name]:.1f} s, {own_ms[name]} ms, {timeline[name]:.1f} s", file=sys.stderr)
        rows = [
            row(name, record, own_ms[name], start_up[name], timeline[name], folder / name)
            for name, (_, record) in runs.items()
        ]
    titles = ["Script", "Start-up", "Added", "With counters", "Hotspots with counters", "Own step", "Recorded", "Error"]
    print_table([*titles, "Against its log"], rows)


if __name__ == "__main__":
    main()
