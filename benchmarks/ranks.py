"""The joined replay against real jobs of four processes on the CPU, as a Markdown table. Exits 1 if a target is missed.

Usage: ranks.py [FOLDER]
Each case of gloo_job.py plants a cause, and another case is its fix. A named FOLDER keeps the recordings, and is
analysed again if it already holds them.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from kernelscope_analysis import Report, analyze

RANKS = 4
MAX_REPLAY_ERROR, MAX_GAIN_ERROR = 0.03, 0.10

# By case: what it plants, the finding and the words that should name it, and the case that fixes it.
CASES = {
    "host": ("DDP, a pause on rank 2", "straggler", "rank 2 has a slower host", "even"),
    "input": ("DDP, slow input on rank 2", "straggler", "rank 2 has slower input", "even"),
    "device": ("DDP, slower layers on rank 2", "straggler", "rank 2 has a slower GPU", "even"),
    "work": ("DDP, a larger batch on rank 2", "straggler", "rank 2 has more work", "even"),
    "moving": ("DDP, a pause on each rank in turn", "rank_jitter", "a slower host", "even"),
    "uneven_stages": ("1F1B, stages of 2, 2, 6 and 2 layers", "uneven_stages", "off stage 2", "even_stages"),
    "even_stages": ("1F1B, 4 micro-batches in place of 8", "pipeline_bubble", "half the size", "more_micro_batches"),
}
NAMES = list(dict.fromkeys(name for case, (*_, fix) in CASES.items() for name in (fix, case)))


def record(folder: Path) -> None:
    variables = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, str(Path(__file__).with_name("gloo_job.py")), str(folder)]
    with (folder / "log.txt").open("w") as log:
        ranks = [
            subprocess.Popen([*command, str(rank), *NAMES], env=variables, stdout=log, stderr=log)
            for rank in range(RANKS)
        ]
        failed = [rank.wait() for rank in ranks]
    if any(failed):
        sys.exit((folder / "log.txt").read_text()[-2000:])
    print(f"Recorded on {os.cpu_count()} cores, at a load average of {os.getloadavg()[1]:.1f} over five minutes.\n")


def step_ms(report: Report) -> float:
    assert report.step is not None
    return report.step.real_ms


def judge(folder: Path) -> bool:
    reports, is_met = {name: analyze(folder / name).report for name in NAMES}, True
    print("| Planted | Named first | Step | Worst replay error | Predicted | Measured | Error |")
    print("|---" * 7 + "|")
    for name, (planted, cause, words, fix) in CASES.items():
        report = reports[name]
        assert report.ranks is not None
        first, measured = next(iter(report.findings), None), step_ms(report) / step_ms(reports[fix])
        is_named = bool(first and first.cause == cause and words in first.advice)
        predicted = first.speedup if first else 1
        worst = max(abs(rank.replay_error or 0) for rank in report.ranks.ranks)
        print(
            f"| {planted} | {'Yes' if is_named else 'No'} | {step_ms(report):,.0f} ms | {worst:.1%} | {predicted:.2f}× "
            f"| {measured:.2f}× | {predicted / measured - 1:+.1%} |"
        )
        is_met &= is_named and worst <= MAX_REPLAY_ERROR and abs(predicted / measured - 1) <= MAX_GAIN_ERROR
    alarms = [finding.cause for finding in reports["even"].findings]
    print(f"\nFindings on the even DDP job: {', '.join(alarms) or 'none'}.")
    return is_met and not alarms


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        if not all((folder / name).exists() for name in NAMES):
            folder.mkdir(parents=True, exist_ok=True)
            record(folder)
        sys.exit(not judge(folder))


if __name__ == "__main__":
    main()
