import json
import subprocess
import sys
import tempfile

import psutil
import pytest
from click.testing import CliRunner

from kernelscope.cli import kernelscope
from kernelscope.cli.evaluation_terminal import print_evaluation
from kernelscope.evaluation.result import Evaluation
from kernelscope.examples import EXAMPLES
from tests.collectors.evaluation.files import SOFTMAX, assert_passes, submission, write

pytestmark = pytest.mark.slow


def evaluate(*arguments):
    return CliRunner().invoke(kernelscope, ["evaluate", *map(str, arguments), "--device", "cpu"])


def test_the_cpu_example_passes_and_the_json_keeps_the_contract(capsys):
    done = evaluate(*EXAMPLES["cpu_distances"].paths, "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, done.stderr, result["verdict"], result["reasons"]) == (0, "", "passed", [])
    assert result["speedup"] > 0
    assert [stage["status"] for stage in result["stages"]] == ["passed"] * 6

    print_evaluation(Evaluation.from_json(done.stdout))
    report = capsys.readouterr().out
    assert all(words in report for words in ("Passed, at", "95% interval", "A held-out size", "with idle gaps"))


def test_a_failed_submission_exits_with_1_and_its_words_stay_text_even_from_tmp_itself(tmp_path):
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir="/tmp") as file:
        print("raise ValueError('[bold]\\x1b[2J')", file=file, flush=True)
        done = evaluate(write(tmp_path, SOFTMAX, "")[0], file.name)
    assert done.exit_code == 1
    assert "ValueError: [bold]\ufffd[2J" in done.stdout


def test_a_broken_task_exits_with_2_and_one_message(tmp_path):
    done = evaluate(*write(tmp_path, "import nowhere", ""), "--json")
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "at line 1 of task.py: ModuleNotFoundError" in done.stderr


@pytest.mark.parametrize("missing", [0, 1])
def test_a_missing_file_exits_with_2(tmp_path, missing):
    paths = write(tmp_path, "", "")
    paths[missing].unlink()
    assert evaluate(*paths).exit_code == 2


def test_sigterm_leaves_no_process_even_without_a_sandbox(tmp_path):
    paths = write(tmp_path, SOFTMAX, submission("print('called')\nwhile True: pass"))
    command = [sys.executable, "-m", "kernelscope", "evaluate", *paths, "--device=cpu", "--no-sandbox", "--verbose"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "called" in line)
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        process.wait()
    assert (len(children), [child for child in children if child.is_running()]) == (2, [])


def test_the_children_need_none_of_kernelscopes_dependencies(judge):
    look = "import sys\nassert not {'click', 'msgspec', 'psutil', 'kernelscope_analysis'} & set(sys.modules)"
    assert_passes(judge(SOFTMAX, submission("return x.softmax(-1)", top=look)))
