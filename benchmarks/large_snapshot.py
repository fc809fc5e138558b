"""Times the analysis of a memory snapshot of a million events. Usage: python large_snapshot.py [SNAPSHOT.pickle.xz]

The snapshot's last steps are repeated. Each event gets a list of frames of its own, as PyTorch gives it.
"""

import lzma
import multiprocessing
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

EVENTS, MAX_SECONDS, MAX_BYTES = 1_000_000, 10, 10**9
RECORDED = Path(__file__).parents[1] / "tests/recordings/memory/bert.pickle.xz"


def tile(recorded: Path, path: Path) -> None:
    snapshot = pickle.loads(lzma.decompress(recorded.read_bytes()))
    trace, ranges = snapshot["device_traces"][0], snapshot["external_annotations"]
    updates = [each["time_us"] for each in ranges if each["stage"] == "START" and "Optimizer.step" in each["name"]]
    first, last = updates[-3], updates[-1]
    head, cycle, tail = (
        [event for event in trace if low <= event["time_us"] < high]
        for low, high in ((0, first), (first, last), (last, 2**63))
    )
    repeated = [each for each in ranges if first <= each["time_us"] < last]
    copies = -(-(EVENTS - len(head) - len(tail)) // len(cycle))
    for copy, events in enumerate([*[cycle] * copies, tail]):
        later = min(copy, copies - 1) * (last - first)
        head += [each | {"time_us": each["time_us"] + later, "frames": list(each["frames"])} for each in events]
        ranges += [each | {"time_us": each["time_us"] + later} for each in repeated if 0 < copy < copies]
    snapshot["device_traces"][0] = head
    path.write_bytes(pickle.dumps(snapshot))


def main(recorded: Path) -> bool:
    with TemporaryDirectory() as folder:
        path = Path(folder, "snapshot.pickle")
        maker = multiprocessing.Process(target=tile, args=(recorded, path))  # a child starts with its parent's peak
        maker.start()
        maker.join()
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "kernelscope", "analyze", path], stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        seconds, peak = time.perf_counter() - began, used.ru_maxrss * 1024
        print(
            f"{EVENTS:,} events, {path.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s, "
            f"{used.ru_utime + used.ru_stime:.1f} s of CPU time, {peak / 1e6:.0f} MB of memory"
        )
    return not status and seconds < MAX_SECONDS and peak < MAX_BYTES


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]) if sys.argv[1:] else RECORDED))
