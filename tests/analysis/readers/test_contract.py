"""What every reader must do, on the same run in each format."""

import bz2
import gzip
import lzma
import pickle

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.profile import ABSENT, Work
from kernelscope_analysis.readers import read, registry
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.amd import host_csv, system_files
from kernelscope_analysis.readers.formats.native import bundle
from kernelscope_analysis.readers.formats.native import totals as own_totals
from kernelscope_analysis.readers.formats.nvidia import ncu_report, ncu_source, nsys_report
from kernelscope_analysis.readers.formats.pytorch import memory_snapshot
from kernelscope_analysis.readers.parsing.database import is_database, open_database
from tests.analysis.readers import samples
from tests.analysis.readers.samples import COUNT, KERNELS, SAMPLES, SECRET, TOTAL_NS, read_one, totals, write

BINARY = (b"SQLite", *samples.PROTOBUF_SAMPLES.values())
every_format = pytest.mark.parametrize("format", SAMPLES)


def test_every_reader_has_a_sample(tmp_path):
    used = set()
    for path in write(tmp_path, SAMPLES):
        source = Source(path, path.name)
        if is_database(source):
            with open_database(source) as database:
                used.add(next(reader for reader in registry.DATABASE_READERS if reader.recognises(database)))
        else:
            used.add(next(reader for reader in registry.FILE_READERS if reader.recognises(source)))
    # These need a vendor's tool, hold no kernels of their own, or come only in bundles. They have their own tests.
    apart = {ncu_report, nsys_report, ncu_source, host_csv, system_files, bundle, own_totals, memory_snapshot}
    assert used | apart == {*registry.FILE_READERS, *registry.DATABASE_READERS}


@every_format
def test_gives_the_run_under_a_misleading_name(tmp_path, format):
    profile = read_one(tmp_path, SAMPLES[format], "holiday.png")
    assert totals(profile) == (COUNT, TOTAL_NS)
    kernels = profile.gpu.take(profile.gpu.work == Work.KERNEL)
    assert {profile.strings[name] for name in (*kernels.name, *profile.sums.name)} == {samples.SCALE, samples.REDUCE}
    assert profile.source == "holiday.png"
    assert len(profile.warnings) == (format == "autograd")
    if len(kernels):
        assert (kernels.start_ns + profile.origin_ns).tolist() == [start for _, start, _ in KERNELS]
        assert min(table.start_ns.min() for table in (profile.gpu, profile.calls, profile.ranges) if len(table)) == 0
        assert set(kernels.grid_x) <= {8, ABSENT}


@pytest.mark.parametrize("format", samples.LINKED_SAMPLES)
def test_links_each_kernel_to_its_launch(tmp_path, format):
    profile = read_one(tmp_path, SAMPLES[format])
    kernels = profile.gpu.take(profile.gpu.work == Work.KERNEL)
    assert (kernels.start_ns - profile.calls.start_ns[kernels.call] == 5000).all()
    assert {profile.strings[name] for name in profile.calls.name} <= {
        "Enqueue",
        *(f"{api}LaunchKernel" for api in ("cuda", "cu", "hip")),
    }


@every_format
@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstandard.compress, bz2.compress])
def test_reads_it_compressed(tmp_path, format, compress):
    assert totals(read_one(tmp_path, compress(SAMPLES[format]))) == (COUNT, TOTAL_NS)


@pytest.mark.parametrize("format", [name for name in SAMPLES if not SAMPLES[name].startswith(BINARY)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_the_encoding(tmp_path, format, encoding):
    profile = read_one(tmp_path, f"\ufeff{SAMPLES[format].decode()}".encode(encoding))
    assert totals(profile) == (COUNT, TOTAL_NS)
    assert len(profile.warnings) == (format == "autograd")


@every_format
def test_counts_it_once_when_given_twice(tmp_path, format):
    profiles = read(write(tmp_path, {"a": SAMPLES[format], "b": gzip.compress(SAMPLES[format])}))
    assert totals(*profiles) == (COUNT, TOTAL_NS)


@every_format
def test_progress_rises_to_at_most_one(tmp_path, format):
    shares = []
    read(write(tmp_path, {"a": SAMPLES[format], "b": "notes"}), lambda stage, share: shares.append(share))
    assert shares == sorted(shares)
    assert 0 < shares[-1] <= 1


@every_format
@pytest.mark.parametrize("packed", [False, True])
def test_saves_what_precedes_a_cut_and_says_so(tmp_path, format, packed):
    content = gzip.compress(SAMPLES[format], compresslevel=0) if packed else SAMPLES[format]
    profile = read_one(tmp_path, content[: len(content) * 19 // 20].rstrip(b"}, \n")[:-1])
    count, nanoseconds = totals(profile)
    assert 0 < count <= COUNT
    assert nanoseconds is None or nanoseconds <= TOTAL_NS
    assert any("cut off" in warning for warning in profile.warnings)


@every_format
def test_no_secret_reaches_the_profile(tmp_path, format):
    assert SECRET.encode() not in pickle.dumps(read_one(tmp_path, SAMPLES[format]))


@every_format
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_damage_gives_sound_tables_or_a_clear_error(tmp_path_factory, format, data):
    content = bytearray(SAMPLES[format])
    junk = st.sampled_from([b"", b"-", b'"', b"\n", b",", b"\xff\x00", b"9" * 25, b"e99", b"null", b"}", b"["])
    for _ in range(data.draw(st.integers(1, 4))):
        at, text = data.draw(st.integers(0, len(content) - 1)), data.draw(junk)
        content[at : at + data.draw(st.sampled_from([0, 1, len(text), 40]))] = text
    folder = tmp_path_factory.getbasetemp() / f"damaged_{format}"
    try:
        profiles = read(write(folder, {"upload": bytes(content)}))
    except InputError as error:
        message = str(error)
    else:
        message = " ".join(["upload", *profiles[0].warnings])
        for profile in profiles:
            assert totals(profile)[0] > 0
            assert (profile.gpu.duration_ns >= 0).all()
            assert np.all(profile.gpu.call < len(profile.calls))
    assert "upload" in message
    assert SECRET not in message
