"""Hundreds of tests upload the same few files, so each input is analysed and saved once."""

import hashlib
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from kernelscope_analysis import analyze


def analyze_once(entries, options, progress):
    files = [(file, entry.parent) for entry in entries for file in (entry, *sorted(entry.rglob("*"))) if file.is_file()]
    hashes = tuple((file.relative_to(root), hashlib.sha256(file.read_bytes()).digest()) for file, root in files)
    if not (kept := _kept_for(hashes, repr(options))):
        analysis = analyze(entries, options, progress)
        with TemporaryDirectory() as folder:
            saved = {path.relative_to(folder): path.read_bytes() for path in analysis.save(Path(folder))}
        analysis.save = partial(_write, saved, analysis.report)
        kept.append(analysis)
    return kept[0]


@lru_cache(maxsize=32)
def _kept_for(hashes, options):
    return []


def _write(saved, report, folder):
    saved = saved | {Path("report.json"): report.to_json()}  # the server adds to it
    for name, content in saved.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return [folder / name for name in saved]
