"""A snapshot is a pickle, and only plain data may come out of it."""

import gzip
import os
import pickle
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelscope_analysis import InputError
from kernelscope_analysis.readers.formats.pytorch import memory_snapshot
from kernelscope_analysis.readers.parsing import plain_pickle
from tests.analysis.memory.snapshots import MB, analysis_of, content_of, held, job, loaded, memory_of

NUMBERS = st.integers(-(2**64), 2**64)
PLAIN = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.floats(allow_nan=False) | st.text() | st.lists(NUMBERS).map(tuple),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | NUMBERS, inner),
    max_leaves=12,
)
SMALL = pickle.dumps(job(3, leak=MB).fail(MB).snapshot())


class Folder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_snapshot_that_asks_to_call_code_is_refused_and_nothing_runs(tmp_path, protocol):
    content = pickle.dumps(job().snapshot() | {"extra": Folder(tmp_path / "made")}, protocol)
    with pytest.raises(InputError, match="asks to import or call Python code"):
        analysis_of(content)
    assert not (tmp_path / "made").exists()


def test_another_pickle_is_no_snapshot_even_with_segments():
    with pytest.raises(InputError, match="Python pickle, but no memory snapshot"):
        analysis_of({"segments": [{"text": "a transcript"}]})


@pytest.mark.parametrize(
    "content",
    [b"\x80\x04Nr\xff\xff\xff\x7f.", pickle.dumps({((1, 2), (1, 2)): 0}), b"\x80\x04X\xff\xff\xff\x7fa.", SMALL[:-40]],
    ids=["a huge memo", "nested tuples", "a huge text", "cut off"],
)
def test_plain_data_that_could_exhaust_the_unpickler_is_refused(content):
    with pytest.raises(InputError, match="cut off or damaged"):
        plain_pickle.load(content, "file")


def test_entries_past_the_limit_are_refused_even_if_they_are_one_repeated(monkeypatch):
    monkeypatch.setattr(memory_snapshot, "MAX_ENTRIES", 1000)
    snapshot = job().snapshot()
    with pytest.raises(InputError, match="over 1,000 entries"):
        analysis_of(snapshot | {"device_traces": [snapshot["device_traces"][0][:1] * 1001]})


@settings(max_examples=60)
@given(PLAIN, st.integers(2, 5))
def test_plain_data_loads_as_it_was_saved(data, protocol):
    assert plain_pickle.load(pickle.dumps(data, protocol), "file") == data


@settings(max_examples=80)
@given(st.dictionaries(st.integers(2, len(SMALL) - 1), st.integers(0, 255), min_size=1, max_size=3))
def test_a_damaged_snapshot_gives_a_report_or_a_message(changes):
    with suppress(InputError):
        assert analysis_of(bytes(changes.get(at, byte) for at, byte in enumerate(SMALL))).report.to_json()


def test_a_snapshot_reads_the_same_compressed_or_in_the_protocol_of_libtorch():
    for content in (gzip.compress(content_of("first_step")), pickle.dumps(loaded("first_step"), 2)):
        assert analysis_of(content).report.memory == memory_of("first_step")


def test_without_a_history_it_gives_the_last_state_and_says_so():
    memory = analysis_of({"segments": loaded("bert")["segments"], "kernelscope": loaded("bert")["kernelscope"]})
    memory, whole = memory.report.memory, held(memory_of("bert"))
    assert all(held(memory)[key] == whole[key] for key in ("parameters", "optimizer_state"))
    assert "no history" in memory.notes[0]
    assert (memory.findings, memory.predicted_peak_bytes) == ([], {})


@settings(max_examples=25)
@given(st.data())
def test_a_history_that_has_wrapped_around_keeps_the_sizes_of_its_last_events(data):
    snapshot = job(4, leak=MB).snapshot()
    [events], whole = snapshot["device_traces"], analysis_of(snapshot).report.memory
    memory = analysis_of(snapshot | {"device_traces": [events[data.draw(st.integers(0, len(events))) :]]}).report.memory
    count = len(memory.events)
    assert memory.allocated_bytes == whole.allocated_bytes[-count:]
    assert memory.reserved_bytes == whole.reserved_bytes[-count:]
    assert [sum(sizes) for sizes in zip(*(each.bytes for each in memory.series), strict=True)] == memory.allocated_bytes


def test_of_several_ranks_the_one_that_ran_out_is_analysed():
    ranks = [job(activations=3000 * MB), job().fail(2000 * MB), job()]
    memory = analysis_of(*(each.snapshot() for each in ranks)).report.memory
    assert [(each.ran_out, each.is_analysed) for each in memory.snapshots] == [(0, 0), (1, 1), (0, 0)]
    assert memory.snapshots[0].peak_bytes == pytest.approx(3200 * MB, rel=1e-3)
