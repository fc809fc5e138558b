"""Analyses damaged profiles of every format. Only a report or an InputError may come of one.

Usage: fuzz_readers.py [--first N] [--cases N] [--keep FOLDER] [MORE_SAMPLES...]

A case's number seeds its damage, so `--first N --cases 1 --keep FOLDER` repeats it and leaves its files. Each case runs
in a process of its own, under limits on CPU time and memory. Its report is read back, printed, stored and at times
rendered as a page. A warning or a logged exception counts as a fault. The exit status is 1 if there was any.
"""

import argparse
import contextlib
import gc
import io
import json
import logging
import lzma
import os
import resource
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import defaultdict
from gzip import decompress
from pathlib import Path
from random import Random

import mutations
import psutil

from kernelscope.cli.terminal import print_report
from kernelscope_analysis import InputError, Report, analyze
from kernelscope_web.standalone.page import render

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.analysis.machine import Machine
from tests.analysis.readers import samples

CPU_SECONDS, WALL_SECONDS, MEMORY_BYTES = 10, 300, 2 << 30  # memory is address space, beyond that at the start
Files = dict[str, bytes]


def recorded(*paths: Path) -> Files:
    unpack = {".gz": decompress, ".xz": lzma.decompress}
    return {path.name: unpack.get(path.suffix, bytes)(path.read_bytes()) for path in paths}


def ranks() -> Files:
    def trace(rank: int) -> bytes:
        def step(machine: Machine) -> None:
            machine.launch("gemm", 4000 + 2000 * rank)
            machine.launch("ncclDevKernel_AllReduce", 6000 - 2000 * rank, **collective)
            machine.event("cpu_instant_event", "[memory]", machine.now, machine.now, **memory)
            machine.events[-1]["ph"] = "i"

        machine = Machine(distributedInfo={"rank": rank, "world_size": 3}).run(step)
        return json.dumps({**machine.header, "traceEvents": machine.events}).encode()

    collective = {"Collective name": "allreduce", "In msg nelems": 1000, "dtype": "Float", "Group size": 3}
    memory = {"Device Type": 1, "Device Id": 0, "Bytes": 512, "Total Allocated": 4096, "Total Reserved": 8192}
    return {f"{rank}.json": trace(rank) for rank in range(3)}


def every_sample(more: list[Path]) -> dict[str, Files]:
    found = {name: {"upload": content} for name, content in samples.SAMPLES.items()}
    for pattern in ("oddities/*.gz", "cases/[hmp]*/before*.gz", "options/jax*", "formats/[jp]*", "kernels/[bdr]*.xz"):
        for path in sorted(samples.RECORDINGS.glob(pattern)):
            found[str(path.relative_to(samples.RECORDINGS))] = recorded(path)
    found["timeline with counters"] = recorded(*sorted(samples.RECORDINGS.glob("joined/*")))
    found["source lines"] = recorded(*sorted(samples.RECORDINGS.glob("kernels/[rs]*.xz")))
    found["ranks"] = ranks()
    found["rocprof folder"] = {
        "kernels.csv": samples.rocprof_kernels(),
        "calls.csv": samples.rocprof_calls(),
        "counters.csv": samples.rocprof_counters([("FETCH_SIZE", 4), ("SQ_WAVES", 32), ("GRBM_GUI_ACTIVE", 9000)]),
        "agents.csv": samples.table("Logical_Node_Id,Agent_Type,Name,Cu_Count", [(2, "GPU", "gfx942", 304)]),
        "roofline.csv": samples.table("HBMBw,L2Bw,FP32Flops", [(4000, 20000, 120000)]),
    }
    totals = [{"name": name, "calls": calls, "total_ns": ns} for name, calls, ns in samples.by_name()]
    found["totals"] = {"upload": json.dumps({"kernelscope_totals": 1, "kernels": totals}).encode()}
    with zipfile.ZipFile(samples.ROOT / "tests/stored/0.1/bundle.zip") as bundle:
        found["bundle"] = {name: bundle.read(name) for name in bundle.namelist()}
    for path in more:
        found[path.name] = recorded(*sorted(filter(Path.is_file, [path, *path.rglob("*")])))
    return found


def damaged(files: Files, chance: Random) -> Files:
    files, way = dict(files), chance.choices(["values", "bytes", "values, packed", "packing"], [12, 3, 1, 4])[0]
    if way == "packing":
        files = mutations.packed(files, chance)
    damage = mutations.structured if way.startswith("values") else mutations.bytewise
    for name in chance.sample(list(files), chance.randint(1, min(2, len(files)))):
        files[name] = damage(files[name], chance)
    return mutations.packed(files, chance) if way.endswith("packed") else files


class Raise(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            raise record.exc_info[1]


def use(folder: Path, renders: bool) -> str:
    try:
        analysis = analyze(folder)
    except InputError as error:
        return "A message quotes a secret" if samples.SECRET in str(error) else "refused"
    report = Report.from_json(analysis.report.to_json())
    with contextlib.redirect_stdout(io.StringIO()), tempfile.TemporaryDirectory(dir=folder.parent) as results:
        print_report(report, "kernel", 12)
        analysis.save(Path(results))
    if renders:
        render(report, [folder.name])
    return "analysed"


def outcome_of(folder: Path, renders: bool) -> tuple[str, str]:
    """What happened, and for a fault its traceback."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
            resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MEMORY_BYTES,) * 2)
            signal.alarm(WALL_SECONDS)
            warnings.simplefilter("error", RuntimeWarning)
            logging.getLogger().addHandler(Raise())
            result = use(folder, renders), ""
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next(
                each for each in [*frames[::-1], frames[-1]] if "/kernelscope" in each.filename or each is frames[0]
            )
            result = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}", traceback.format_exc(-4)
        os.write(writing, json.dumps([text[-3000:] for text in result]).encode())
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:  # noqa: PTH123
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return tuple(json.loads(answer)) if answer else (f"Ended by {signal.Signals(-status).name}", "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("more", nargs="*", type=Path, help="files or folders, each one run")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--cases", type=int, default=3000)
    parser.add_argument("--keep", type=Path, help="a folder for the files of the cases that show a fault")
    options = parser.parse_args()
    found, cases = every_sample(options.more), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:  # loads what every case needs
        samples.write(Path(scratch, "run"), found["timeline with counters"])
        use(Path(scratch, "run"), renders=True)
    gc.freeze()
    for number in range(options.first, options.first + options.cases):
        chance = Random(number)
        name = chance.choice(list(found))
        files = damaged(found[name], chance)
        with tempfile.TemporaryDirectory() as scratch:
            samples.write(Path(scratch, "run"), files)
            outcome, details = outcome_of(Path(scratch, "run"), renders=number % 3 == 0)
        cases[outcome].append(number)
        if outcome not in ("analysed", "refused"):
            if options.keep:
                samples.write(options.keep / str(number), files)
            if len(cases[outcome]) == 1:
                print(f"Case {number}, of {name}: {outcome}\n{details}", flush=True)
    for outcome, numbers in sorted(cases.items(), key=lambda each: -len(each[1])):
        print(f"{len(numbers):6} {outcome}, such as {numbers[:4]}")
    print(f"{options.cases} cases of {len(found)} samples, in {sum(os.times()[:4]):.0f} s of CPU time")
    return int(bool(cases.keys() - {"analysed", "refused"}))


if __name__ == "__main__":
    sys.exit(main())
