"""Damage for fuzz_readers.py. Each function takes a file's bytes, and draws only from the Random that it is given."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import sqlite3
import tarfile
import zipfile
from contextlib import closing, suppress
from random import Random
from typing import Any

import zstandard

from kernelscope_analysis.readers.formats.amd import perfetto
from kernelscope_analysis.readers.formats.xla import hlo, xplane
from kernelscope_analysis.readers.parsing.protobuf import parse

NUMBERS = [
    0,
    -1,
    1,
    2,
    -(10**6),
    0.5,
    1e-9,
    1e-300,
    2**31,
    2**32 + 1,
    10**12,
    10**15,
    2**53,
    2**62,
    2**63 - 1,
    -(2**63),
]
NUMBERS += [2**64, 1e18, 1e30, 1e308, -1e308, float("inf"), float("nan")]
TEXTS = [
    "",
    " ",
    "\0",
    "n/a",
    "\ud800",
    "é<&>`[/]",
    "(" * 300,
    "<" * 3000,
    "a," * 2000,
    "9" * 5000,
    "%s{0}",
    "²",
    "1,2",
]
OTHERS = [None, True, [], {}, [[]], [0, 0, 0], [-1], [[0]], [None], {"x": 1}, [[2**40] * 4] * 3]
JUNK = [b"", b"-", b'"', b"\n", b",", b"\xff\x00", b"9" * 25, b"e99", b"null", b"}", b"[" * 2000, b"\r", b"\\"]


def bytewise(content: bytes, chance: Random) -> bytes:
    data = bytearray(content)
    for _ in range(chance.randint(1, 6)):
        # Headers lie at the start, and an archive's index at the end.
        near = min(len(data), chance.randrange(600))
        at, size = (
            chance.choice([near, len(data) - near, *chance.choices(range(len(data) + 1), k=2)]),
            chance.choice([1, 4, 99]),
        )
        new = chance.choice([chance.choice(JUNK), chance.randbytes(size), b"\xff" * size, data[at : at + size] * 3])
        data[at : at + size] = new
    return bytes(data[: chance.randint(0, len(data))] if chance.random() < 0.15 else data)


def structured(content: bytes, chance: Random) -> bytes:
    """Keeps the syntax, so that odd values get past the parser and into the analysis."""
    if content.startswith(b"SQLite format 3"):
        return _database(content, chance)
    kind = xplane.SCHEMA["Space"] if b"/host:" in content else perfetto.SCHEMA["Trace"]
    if content.startswith(b"\n") and (message := parse(kind, content)):
        return _protobuf(message, chance)
    with suppress(ValueError, RecursionError):
        return _json(json.loads(content), chance)
    text = content.decode(errors="replace")
    with suppress(csv.Error):
        if text.count(",") > 3 * text.count("\n"):
            return _table(list(csv.reader(io.StringIO(text))), chance)
    value, share = _odd(1, chance), _share(chance)
    return _encoded(re.sub(r"\b\d[\d.,]*", lambda old: str(value) if chance.random() < share / 5 else old[0], text))


def packed(files: dict[str, bytes], chance: Random) -> dict[str, bytes]:
    """As one archive, or each compressed."""
    archive, kind = io.BytesIO(), chance.choice(["zip", "tar", "none"])
    if kind == "zip":
        method = chance.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
        with zipfile.ZipFile(archive, "w") as packing:
            for name, content in files.items():
                packing.writestr(zipfile.ZipInfo(name), content, method)
        return {"upload.zip": archive.getvalue()}
    if kind == "tar":
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name, content in files.items():
                member = tarfile.TarInfo(chance.choice(["", "é/", "deep/" * 30]) + name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        files = {"upload.tar": archive.getvalue()}
    ways = [lambda data: gzip.compress(data, 1, mtime=0), lambda data: lzma.compress(data, preset=0), bz2.compress]
    compress = chance.choice([*ways, zstandard.compress, bytes])
    return {name: compress(content) for name, content in files.items()}


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _share(chance: Random) -> float:
    """Of the places with one name, such as a column, that get the odd value."""
    return chance.choice([0, 0.1, 0.5, 1, 1])


def _some(places: list[Any], chance: Random) -> list[Any]:
    return chance.sample(places, max(1, round(len(places) * _share(chance)))) if places else []


def _odd(old: Any, chance: Random) -> Any:
    is_number = isinstance(old, int | float) or (isinstance(old, str) and old[:1].isdigit())
    if is_number and chance.random() < 0.4:  # plausible enough to pass the readers' checks
        with suppress(ValueError, OverflowError):
            return int(float(str(old).replace(",", "")) * chance.choice([0, 0, 1e-3, 0.999, 1.001, 2, 1e3, 1e6]))
    value = chance.choice(chance.choice([NUMBERS if is_number else TEXTS] * 6 + [NUMBERS, TEXTS, OTHERS]))
    return json.loads(json.dumps(value))  # a copy, since later damage may change it


def _json(document: Any, chance: Random) -> bytes:
    by_path: dict[tuple[Any, ...], list[tuple[Any, Any]]] = {}

    def visit(node: Any, path: tuple[Any, ...]) -> None:
        if isinstance(node, dict):
            path = (*path, str(node.get("cat")))
        for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
            inner = (*path, key if isinstance(node, dict) else "*")
            by_path.setdefault(inner, []).append((node, key))
            visit(child, inner)

    visit(document, ())
    groups = list(by_path.values())
    for places in (
        chance.choices(groups, [len(each) ** 0.8 for each in groups], k=chance.randint(1, 2 + len(groups) // 15))
        if groups
        else ()
    ):
        with suppress(LookupError):  # earlier damage took the place away
            parent, key = chance.choice(places)
            value, removes = chance.choice([parent[key], *[_odd(parent[key], chance)] * 4]), chance.random() < 0.15
            for parent, key in _some(places, chance):
                if removes:
                    del parent[key]
                else:
                    parent[key] = value
    return json.dumps(document).encode()


def _protobuf(message: Any, chance: Random) -> bytes:
    places: dict[str, list[tuple[Any, str]]] = {}

    def visit(node: Any) -> None:
        for field, value in node.ListFields():
            if not field.message_type or chance.random() < 0.01:
                places.setdefault(field.full_name, []).append((node, field.name))
            for child in (value if field.is_repeated else [value]) if field.message_type else ():
                visit(child)

    visit(message)
    groups = list(places.values())
    for group in (
        chance.choices(groups, [len(each) ** 0.5 for each in groups], k=chance.randint(1, 4)) if groups else ()
    ):
        old = getattr(*chance.choice(group))
        value = _encoded(str(_odd("text", chance))) if isinstance(old, bytes) else _odd(old, chance)
        for node, name in _some(group, chance):
            if name == "blob" and (program := parse(hlo.SCHEMA["Program"], node.blob)):
                node.blob = _protobuf(program, chance)
                continue
            try:
                setattr(node, name, value)
            except (AttributeError, TypeError, ValueError):
                node.ClearField(name)
    return message.SerializeToString()


def _table(rows: list[list[str]], chance: Random) -> bytes:
    width = max(map(len, rows))
    for _ in range(chance.randint(1, 3 + width // 10)):
        column = chance.randrange(width)
        filled = [row for row in rows if column < len(row)]
        if not filled or chance.random() < 0.1:
            rows = chance.choice([rows[:1] + rows[:0:-1], [*map(list, rows * 2)], rows[: chance.randint(1, 4)]])
        elif chance.random() < 0.1:
            for row in filled:
                del row[column]
        else:
            value = chance.choice([old := chance.choice(filled)[column], *[str(_odd(old, chance))] * 4])
            for row in _some(filled[chance.choice([0, 1, 1, 2, 2]) :], chance):
                row[column] = value
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return _encoded(text.getvalue())


def _database(content: bytes, chance: Random) -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(content)
        for _ in range(chance.randint(1, 3)):
            with suppress(sqlite3.Error, OverflowError, ValueError, IndexError):
                table = chance.choice(
                    database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
                )[0]
                column = chance.choice(database.execute(f'PRAGMA table_info("{table}")').fetchall())[1]
                value = chance.choice([*[_odd(1, chance)] * 6, b"\xff\0", None])
                rows = chance.choice(["1", "rowid % 3 = 0", "rowid = 1"])
                statement = chance.choice(
                    [
                        *[f'UPDATE "{table}" SET "{column}" = :value WHERE {rows}'] * 8,
                        f'INSERT INTO "{table}" SELECT * FROM "{table}"',
                        f'DELETE FROM "{table}" WHERE {rows}',
                        f'ALTER TABLE "{table}" DROP COLUMN "{column}"',
                        f'DROP TABLE "{table}"',
                    ]
                )
                database.execute(statement, {"value": value})
        return database.serialize()
