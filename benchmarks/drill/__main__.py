"""Breaks a server during 200 uploads, and checks that nothing was lost. docs/deployment.md has the method.

Usage, from the root of a clone: python -m benchmarks.drill [embedded] [postgres] [--seed N] [--uploads N]
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.drill import invariants, scenario
from benchmarks.drill.stacks import STACKS

DISK_MB = 1000
_OUTER_NAMESPACE = "KERNELSCOPE_DRILL_OUTER_NAMESPACE"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stacks", nargs="*", default=list(STACKS), help=f"Of {', '.join(STACKS)}. Default: both.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--uploads", type=int, default=200)
    parser.add_argument("--logs", type=Path, help="Where the servers' logs go. Default: a new temporary folder.")
    options = parser.parse_args()
    if unknown := set(options.stacks) - set(STACKS):
        parser.error(f"There is no stack {unknown.pop()!r}.")
    enter_own_mount_namespace()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers stop with it
    logs = options.logs or Path(tempfile.mkdtemp(prefix="kernelscope-drill-logs-"))
    logs.mkdir(parents=True, exist_ok=True)
    passed = [drill(name, options.seed, options.uploads, logs / f"{name}.log") for name in options.stacks]
    print(f"The logs are in {logs}.")
    return 0 if all(passed) else 1


def enter_own_mount_namespace() -> None:
    """The disk that gets filled exists only there, and goes with the drill however it ends."""
    namespace = str(Path("/proc/self/ns/mnt").readlink())
    if os.environ.setdefault(_OUTER_NAMESPACE, namespace) == namespace:
        unprivileged = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", "--mount", *unprivileged, *sys.orig_argv])


def drill(name: str, seed: int, uploads: int, log: Path) -> bool:
    print(f"{name}, seed {seed}", flush=True)
    began = time.monotonic()
    with ExitStack() as cleanup:
        disk = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kernelscope-drill-")))
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MB}m", "drill", disk], check=True)
        cleanup.callback(subprocess.run, ["umount", "--lazy", disk])
        stack = cleanup.enter_context(STACKS[name](disk, log))
        stack.start()
        seen = scenario.play(stack, random.Random(seed), uploads)

    answers = Counter(answer.status or "none" for upload in seen.uploads for answer in upload.answers)
    print(f"  {len(seen.uploads)} uploads, {len(seen.runs)} runs; answers: {dict(answers.most_common())}")
    print(f"  jobs ended: {seen.jobs_ended}; attempts cut short: {seen.attempts_cut_short}")
    print(f"  {len(seen.alerts)} alerts; {time.monotonic() - began:.0f} s at a load of {os.getloadavg()[1]:.1f}")
    broken = {check.__doc__: list(check(seen)) for check in invariants.ALL}
    for claim, faults in broken.items():
        print(f"  {'BROKEN' if faults else 'holds '}  {claim}")
        for fault in faults[:5] + [f"and {len(faults) - 5} more"] * (len(faults) > 5):
            print(f"            {fault}")
    return not any(broken.values())


if __name__ == "__main__":
    sys.exit(main())
