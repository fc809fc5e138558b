"""`kernelscope evaluate` over folders."""

import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner

from kernelscope import gpus
from kernelscope.cli import kernelscope
from kernelscope.evaluation.batch.pairs import Pair, find_pairs
from kernelscope.evaluation.batch.rows import ResultsFile, Row, label
from kernelscope.evaluation.batch.run import Batch, BatchOptions, share_out
from kernelscope.evaluation.result import Evaluation
from tests.collectors.evaluation.files import SOFTMAX, out_of_memory, submission, task

RIGHT, WRONG = submission("return x.softmax(-1)"), submission("return x")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, source in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(source)


def evaluate(*options):
    return CliRunner().invoke(kernelscope, ["evaluate", "tasks", "runs", "--device", "cpu", *options])


def test_a_candidate_is_paired_by_its_name_its_folder_or_kernelbenchs_numbers():
    expected = {
        "runs/level_1_problem_1_sample_0_kernel.py": "tasks/level1/1_Square_.py",
        "runs/level_2_problem_1_sample_3_kernel.py": "tasks/level2/1_Conv.py",
        "runs/level_1_problem_10_sample_0_kernel.py": "tasks/level1/10_Tensor.py",
        "runs/1_Square_fast.py": "tasks/level1/1_Square_.py",
        "runs/1_Conv/try 2.py": "tasks/level2/1_Conv.py",
        "runs/norm-2.py": "tasks/norm.py",
        "runs/norm_fused_2.py": "tasks/norm_fused.py",
        "runs/b/twin.py": "tasks/b/twin.py",
    }
    unmatched = ["runs/level_3_problem_1_sample_0_kernel.py", "runs/normal.py", "runs/twin.py"]
    write(
        dict.fromkeys([*expected.values(), "tasks/a/twin.py"], SOFTMAX) | dict.fromkeys([*expected, *unmatched], RIGHT)
    )
    write({"runs/norm_helpers.py": "", "tasks/sizes.py": "", "runs/.venv/norm.py": RIGHT, next(iter(expected)): ""})

    pairing = find_pairs(Path("tasks"), Path("runs"))

    assert {str(pair.candidate): str(pair.task) for pair in pairing.pairs} == expected
    assert [*map(str, pairing.unmatched)] == unmatched
    assert len(pairing.tasks) == 7


def test_one_task_takes_every_candidate_and_a_folder_may_hold_both():
    write({"a/task.py": SOFTMAX, "a/one.py": SOFTMAX + RIGHT, "b/task.py": SOFTMAX, "b/two.py": RIGHT})
    assert [str(pair.task) for pair in find_pairs(Path(), Path()).pairs] == ["a/task.py", "b/task.py"]
    assert [str(pair.candidate) for pair in find_pairs(Path("a/task.py"), Path()).pairs] == ["a/one.py", "b/two.py"]


def test_a_pair_does_not_depend_on_how_its_paths_are_written(monkeypatch):
    write({"softmax/tasks/relu.py": SOFTMAX, "softmax/tasks/softmax.py": SOFTMAX, "softmax/relu/one.py": RIGHT})
    monkeypatch.chdir("softmax/relu")
    relative, absolute = Path("../tasks"), Path("../tasks").resolve()
    pairs = [find_pairs(*paths).pairs[0] for paths in ((relative, Path()), (absolute, Path.cwd()))]
    assert [(pair.task.name, pair.digest) for pair in pairs] == [("relu.py", pairs[0].digest)] * 2


def test_a_file_that_cannot_be_read_is_left_out_and_any_name_is_text():
    write({"tasks/1_a.py": SOFTMAX, "runs/1_a_\udcff.py": RIGHT})
    Path("runs/level_1_problem_1_sample_0_kernel.py").symlink_to("nowhere")
    pairing = find_pairs(Path("tasks"), Path("runs"))
    assert [path.name for path in pairing.unmatched] == ["level_1_problem_1_sample_0_kernel.py"]
    assert Batch(pairing, Path("results"), BatchOptions(), print).rows == {}
    assert label(pairing.pairs[0].candidate) == "runs/1_a_\\xff.py"


def test_a_changed_helper_is_a_new_pair_and_a_new_candidate_leaves_the_others():
    write({"tasks/a.py": SOFTMAX, "runs/a_1.py": "from a_3 import ModelNew", "runs/lib/kernel.cu": "old"})
    digests = []
    for change in ({}, {"runs/a_2.py": WRONG}, {"runs/lib/kernel.cu": "new"}, {"runs/a_3.py": RIGHT}):
        write(change)
        digests.append(find_pairs(Path("tasks"), Path("runs")).pairs[0].digest)
    assert digests[0] == digests[1] != digests[2] != digests[3]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"tasks/a.py": "", "runs/a.py": RIGHT}, "holds no task"),
        ({"tasks/a.py": SOFTMAX, "runs/a.py": ""}, "holds no candidate"),
        ({"tasks/a.py": SOFTMAX, "runs/b.py": RIGHT}, "No candidate's task can be told"),
        ({"tasks/a.py": SOFTMAX, "runs/a.py": RIGHT, "kernelscope-results.jsonl": "mine"}, "not a file of results"),
    ],
)
def test_folders_that_cannot_be_judged_are_refused_and_no_file_changes(files, words):
    write(files)
    done = evaluate()
    assert (done.exit_code, words in done.stderr) == (2, True), done.stderr
    assert {str(path): path.read_text() for path in Path().rglob("*.*")} == files


def test_a_file_of_results_that_is_cut_anywhere_keeps_its_whole_rows():
    def row(key):
        return Row(task="t", candidate="c", key=key, seconds=1, evaluation=Evaluation(verdict="failed", device="é"))

    results = ResultsFile(path := Path("results.jsonl"))
    for key in "ab":
        results.add(row(key))
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        ResultsFile(path).add(row("c"))
        assert set(ResultsFile(path).verdicts) == {*"ab"[: (length + 1) // (len(whole) // 2)], "c"}


def test_every_gpu_gets_its_share_and_each_tasks_pairs_stay_in_a_row():
    generator = random.Random(0)
    for _ in range(200):
        counts, lanes = [generator.randint(1, 9) for _ in range(generator.randint(1, 6))], generator.randint(1, 8)
        pairs = [Pair(number, each, "") for number, count in enumerate(counts) for each in range(count)]
        shares = share_out(pairs, lanes)
        assert sorted(pair for share in shares for pair in share) == pairs
        assert all(share == sorted(share) and len(share) <= -(-len(pairs) // lanes) for share in shares)


@pytest.mark.slow
def test_a_run_is_interrupted_and_resumed_and_ends_with_fast_p():
    write(
        {
            "tasks/a.py": SOFTMAX,
            "tasks/b.py": "def get_inputs(",
            "tasks/c.py": SOFTMAX,
        }
    )
    write({"runs/a_1.py": WRONG, "runs/a_2.py": RIGHT, "runs/a_[red]3.py": "ModelNew = 1 / 0", "runs/b.py": RIGHT})

    def interrupt(row, done):
        raise InterruptedError

    pairing = find_pairs(Path("tasks"), Path("runs"))
    with pytest.raises(InterruptedError):
        Batch(pairing, Path("kernelscope-results.jsonl"), BatchOptions(device="cpu"), interrupt).run()
    done = evaluate("--json")

    assert "Judging 3 of 4" in done.stderr
    assert "[2/4] runs/a_2.py: passed" in done.stderr
    result = json.loads(done.stdout)
    assert [row["evaluation"] and row["evaluation"]["verdict"] for row in result["rows"]] == [
        *("failed", "passed", "failed", None)
    ]
    assert (done.exit_code, result["tasks"], result["fast_p"]["0"], result["fast_p"]["2"]) == (2, 3, 1 / 3, 0)
    assert "not valid Python" in result["rows"][3]["error"]

    Path("tasks/b.py").unlink()
    done = evaluate()
    assert (done.exit_code, "Judging 0 of 3" in done.stderr) == (1, True), done.stderr
    for words in (
        "fast_0 = 50%",
        "a_[red]3.py: Smoke (import)",
        "runs/b.py: It was left out",
        "counts 1 without",
    ):
        assert words in done.stdout


@pytest.mark.slow
def test_a_tasks_reference_serves_all_its_candidates_and_a_full_gpu_is_tried_again():
    starts = "if not hasattr(torch, 'seen'): torch.seen = print('a reference starts')\nrows = columns = 48"
    full = f"print('it runs out')\nraise torch.OutOfMemoryError({out_of_memory('2.00 GiB')!r})"
    write({"tasks/a.py": task("return x.softmax(-1)", top=starts), "runs/a_1.py": submission(full)})
    write({"runs/a_2.py": submission("ctypes.string_at(0)", top="import ctypes"), "runs/a_3.py": RIGHT})
    log = []
    options = BatchOptions(device="cpu", log=log.append)

    rows = Batch(find_pairs(Path("tasks"), Path("runs")), Path("r"), options, lambda row, done: None).run().rows

    assert [row.evaluation and row.evaluation.verdict for row in rows] == [None, "failed", "passed"]
    assert ["".join(log).count(f"{words}\n") for words in ("a reference starts", "it runs out")] == [2, 2]


@pytest.mark.gpu
@pytest.mark.skipif(not gpus.find(), reason="needs a GPU")
def test_each_gpu_judges_its_own_candidates(monkeypatch):
    two = (gpus.visible() * 2)[:2]  # one GPU can stand in for both
    monkeypatch.setattr(gpus, "visible", lambda: two)
    chosen = "import os\nassert len(os.environ['CUDA_VISIBLE_DEVICES']) > 9 and torch.cuda.device_count() == 1"
    write({"tasks/a.py": SOFTMAX, "runs/a_1.py": submission("return x.softmax(-1)", top=chosen), "runs/a_2.py": WRONG})
    options = BatchOptions(device="cuda", compile_baseline=False)
    rows = Batch(find_pairs(Path("tasks"), Path("runs")), Path("r"), options, lambda row, done: None).run().rows
    assert [row.evaluation.verdict for row in rows] == ["passed", "failed"]
