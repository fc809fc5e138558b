import sys

import pytest

from kernelscope.evaluation.launchers import local_launcher
from kernelscope.harness.sandbox import why_unavailable
from kernelscope.harness.sandbox.local import local_sandbox
from kernelscope.harness.sandbox.mirror import mirror

pytestmark = pytest.mark.skipif(why_unavailable() is not None, reason=str(why_unavailable()))


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", "/usr/local/nvidia/lib64")
    with local_launcher() as launch:
        yield launch("submission", [tmp_path / "task.py"])


def test_what_inductor_compiled_is_there_for_the_next_process(sandbox):
    cache = '"${TORCHINDUCTOR_CACHE_DIR:-/tmp}"'
    sandbox.run(["sh", "-c", f"mkdir -p {cache} && echo compiled > {cache}/kernel"])
    assert sandbox.run(["sh", "-c", f"cat {cache}/kernel"]).output == "compiled\n"


def test_it_numbers_gpus_and_finds_the_driver_as_its_user_does(sandbox):
    output = sandbox.run(["sh", "-c", "echo $CUDA_DEVICE_ORDER $TRITON_LIBCUDA_PATH"]).output
    assert output == "PCI_BUS_ID /usr/local/nvidia/lib64\n"


def test_relative_paths_find_the_files_beside_it_and_can_still_be_built_in(tmp_path):
    for name in ("files/weights/w", "files/build/build.ninja", "scratch/empty"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("kept\n")
    task = tmp_path / "files/task.py"
    sandbox = local_sandbox(tmp_path / "scratch", [task], sys.executable, isolated=True)
    script = "(echo lost > weights/w) 2>/dev/null; mkdir -p build && touch build/object && cat weights/w"
    assert sandbox.run(["sh", "-c", script]).output == "kept\n"
    assert sandbox.run(["sh", "-c", "echo new > weights/new && cat weights/new"]).output == "new\n"
    assert not (tmp_path / "files/weights/new").exists()


def test_a_large_folder_is_linked_whole_and_a_link_left_behind_is_not_entered(tmp_path):
    for name in ("files/large/a", "files/large/b", "files/small/a", "private/secret", "work/own"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "work/small").symlink_to(tmp_path / "private")
    mirror((tmp_path / "files").iterdir(), tmp_path / "work", max_nested=1)
    assert (tmp_path / "work/large").readlink() == tmp_path / "files/large"
    assert [path.name for path in (tmp_path / "private").iterdir()] == ["secret"]
