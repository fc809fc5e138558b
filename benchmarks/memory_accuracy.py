"""Scores predicted memory peaks and batches against measured ones. Usage: python memory_accuracy.py FOLDER

`gpu/memory.py` fills the folder.
"""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from kernelscope_analysis import analyze

MAX_ERROR, LARGER = 0.1, 1.15


def main(folder: Path) -> bool:
    measured: dict[str, dict[str, dict]] = defaultdict(dict)
    for line in map(json.loads, (folder / "measured.jsonl").read_text().splitlines()):
        measured[line["model"]][line["key"]] = line
    errors, batches = [], []
    for name, facts in measured.items():
        if not (path := next((each for each in (folder / f"{name}.zip", folder / name) if each.exists()), None)):
            continue
        memory = analyze(path).report.memory
        for key in (key for key in memory.predicted_peak_bytes if facts.get(key, {}).get("peak_bytes")):
            predicted, true = memory.predicted_peak_bytes[key], facts[key]["peak_bytes"]
            errors.append(abs(predicted / true - 1))
            print(f"{name:8} {key:20} {predicted / 1e6:6.0f} MB for {true / 1e6:6.0f} MB {predicted / true - 1:+7.1%}")
        if "largest_batch" in facts:
            predicted, true = int(facts["plain"]["batch"] * memory.largest_batch[0].factor), facts["largest_batch"]
            batches.append(predicted <= true["batch"] < LARGER * predicted)
            print(f"{name:8} {'largest batch':20} {predicted:6} for {true['batch']:9} {'' if batches[-1] else 'MISS'}")
    within = sum(error <= MAX_ERROR for error in errors)
    print(
        f"{within} of {len(errors)} peaks within {MAX_ERROR:.0%}, off by {statistics.median(errors):.1%} at the median"
    )
    print(f"{sum(batches)} of {len(batches)} batches fit, where one {LARGER - 1:.0%} larger does not")
    return within == len(errors) and all(batches)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))
