"""From `kernelscope submit` to a report, through real servers, brokers, workers and sandboxes."""

import os
import re
import signal
import sys
import zipfile

import psutil
import pytest
from playwright.sync_api import expect

from kernelscope.examples import EXAMPLES
from kernelscope.harness.sandbox import why_unavailable
from tests.collectors.evaluation import files
from tests.web.processes import PASSWORD, PATIENCE_SECONDS, Processes, wait_for
from tests.web.submissions.helpers import KERNEL, SMALL_MODEL
from tests.web.submissions.team import Team
from tests.web.test_browser import browser  # noqa: F401

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(why_unavailable() is not None, reason=str(why_unavailable()))


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """With the server's own worker, which was started before there was an account."""
    with Processes(folder := tmp_path_factory.mktemp("server")) as processes:
        (folder / "shelf").mkdir()
        (folder / "shelf/config.txt").write_text("from the shelf")
        processes.env |= {"KERNELSCOPE_WORKER_DEVICE": "cpu", "KERNELSCOPE_WORKER_MODELS": f"small={folder}/shelf"}
        team = Team(processes, "--gpu-worker")
        wait_for(team.workers)
        yield team
        team.server.process.send_signal(signal.SIGINT)
        assert team.server.process.wait() == 0
        assert "Traceback" not in processes.output()


def sleepers(under):
    return [child for child in psutil.Process(under.pid).children(recursive=True) if child.name() == "sleep"]


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_folder_with_weights_trains_in_a_sandbox_and_ends_on_a_report(team, tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/scale.txt").write_text("from the folder")
    (tmp_path / ".env").write_text("secret")
    (tmp_path / "layers.py").write_text(SMALL_MODEL)
    (tmp_path / "net.py").write_text(
        "import os\nfrom layers import *\n"
        "print(open('weights/scale.txt').read(), open('models/small/config.txt').read())\n"
        f"print('sees', [os.path.exists(path) for path in ('.env', '{team.processes.folder}/data/queue')])\n"
        "print(os.environ)\n"
    )
    status, result, log = team.submit(tmp_path, "--entry", "net.py", "--mode", "training", "--benchmark", "net")

    assert (status, result["run"]["benchmark"]) == (0, "net")
    assert "from the folder from the shelf\nsees [False, False]" in log
    assert "PYTHONPATH" in log
    assert "kernelscope analyze" not in log  # of a path that is gone
    assert not any(secret in log for secret in ("ks_", "REDIS_URL", "KERNELSCOPE_"))
    report = team.report(result["run"])
    assert report["step"]["real_is_measured"]
    assert any("addcdiv" in spot["name"] for spot in report["hotspots"])  # the optimizer's


def test_a_kernel_is_evaluated_profiled_and_ranked(team):
    done = team.processes.run("submit", "--example", "cpu_distances")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("Passed, at ")
    assert "/runs/" in done.stdout.splitlines()[-1]
    (board,) = team.client.items("/projects/1/leaderboards")
    assert (board["device"], board["ranked"][0]["evaluation"]["verdict"]) == ("CPU", "passed")


def test_a_fix_is_tried_and_remembered(team, tmp_path):
    (tmp_path / "model.py").write_text(SMALL_MODEL)
    run = team.submit(tmp_path / "model.py", "--mode", "training")[1]["run"]
    tried = team.ended(team.client.json("POST", f"/runs/{run['id']}/trials", json={"fix": "fused_optimizer"})["id"])
    (trial,) = tried["result"]["trials"]
    assert (trial["state"], trial["correct"]) == ("measured", True)
    fixed = team.client.wait(tried["run_id"], timeout_s=PATIENCE_SECONDS)
    assert any("fused_adam" in spot["name"] for spot in team.report(fixed)["hotspots"])
    (kept,) = team.client.items("/trials")
    assert (kept["device"], kept["measured_speedup"]) == ("CPU", trial["measured_speedup"])


def test_an_archived_script_is_profiled_with_its_arguments_and_its_trial_feeds_the_record(team, tmp_path):
    with zipfile.ZipFile(tmp_path / "project.zip", "w") as archive:
        archive.writestr("project/width.txt", "24")
        archive.writestr(
            "project/train.py",
            "import sys, torch\nmodel = torch.nn.Linear(8, int(open(sys.argv[1]).read()))\n"
            "optimizer = torch.optim.AdamW(model.parameters())\nopen('log.txt', 'x')\n"
            "for _ in range(int(sys.argv[2])):\n    model(torch.ones(8)).sum().backward()\n    optimizer.step()\n",
        )
    status, result, log = team.submit(tmp_path / "project.zip", "--arguments", "width.txt 5000")
    assert (status, result["submission"]["kind"]) == (0, "script"), log
    run = result["run"]
    assert any("24" in (spot["shapes"] or "") for spot in team.report(run)["hotspots"])

    tried = team.ended(team.client.json("POST", f"/runs/{run['id']}/trials", json={"fix": "fused_optimizer"})["id"])
    (trial,) = tried["result"]["trials"]
    assert "+optimizer = torch.optim.AdamW(model.parameters(), fused=True)" in trial["code"]["patch"]
    assert trial["measured_speedup"] == next(team.client.items("/trials"))["measured_speedup"]


def test_a_model_is_swept_over_batch_sizes(team, tmp_path):
    (tmp_path / "model.py").write_text(SMALL_MODEL)
    status, result, log = team.submit(tmp_path / "model.py", "--action", "sweep", "--batch-sizes", "2,32")
    assert status == 0, log
    sweep = team.client.json("GET", f"/sweeps/{result['submission']['sweep_id']}")
    assert [point["value"] for point in sweep["points"]] == [2, 32]


def test_a_kernel_is_tuned_and_its_winner_profiled(team, tmp_path):
    # One candidate sleeps for a thousand times the other's call. A call so short is seldom interrupted, under any load.
    slow = "import time\nNAP = 0.02\nTUNE = {'NAP': [0, 0.02]}"
    forward = "if NAP:\n    time.sleep(NAP), x.cumsum(0)\nreturn x + x"
    paths = files.write(tmp_path, files.task("return x * 2"), files.submission(forward, top=slow))
    status, result, log = team.submit(*paths, "--action", "tune")
    assert (status, result["submission"]["result"]["values"]) == (0, {"NAP": 0}), log
    names = {spot["name"] for spot in team.report(result["run"])["hotspots"]}
    assert names & {"aten::add", "aten::cumsum"} == {"aten::add"}


def test_a_task_beside_its_kernel_opens_its_files_by_a_computed_name_and_runs_none_of_the_kernel(team, tmp_path):
    (tmp_path / "scale_1.txt").write_text("2")
    (tmp_path / "both.py").write_text(
        files.task("return x * SCALE", top="rows, columns = 48, 64\nSCALE = int(open(f'scale_{0 + 1}.txt').read())")
        + files.submission("return x * TWO", top="TWO = print('The kernel is imported.') or 3")
    )
    _, result, log = team.submit(tmp_path)
    assert "Output is wrong" in result["submission"]["evaluation"]["reasons"][0]
    assert log.count("The kernel is imported.") == 1


def test_a_wrong_kernel_fails_the_command(team, tmp_path):
    (tmp_path / "wrong.py").write_text(KERNEL["submission.py"].replace("alpha=-2", "alpha=2"))
    status, result, _ = team.submit(EXAMPLES["cpu_distances"].paths[0], tmp_path / "wrong.py")
    assert (status, result["submission"]["evaluation"]["verdict"], result["run"]) == (1, "failed", None)


def test_each_failure_is_readable_and_the_next_submission_runs(team):
    faults = {
        "def get_inputs(:": "model.py is not valid Python",
        SMALL_MODEL.replace("randn(64, 64)", "randn(3)"): "Running the model failed: RuntimeError: mat1 and mat2",
        SMALL_MODEL + "import ctypes; ctypes.string_at(0)": "(segmentation fault). It was at line 6 of model.py.",
    }
    queued = {team.queue(code): reason for code, reason in faults.items()}
    for submission_id, reason in queued.items():
        assert reason in team.ended(submission_id)["error"]


def test_in_a_browser_a_model_waits_fails_is_mended_and_ends_on_its_report(browser, team):  # noqa: F811
    page, problems = browser.new_page(base_url=team.server.url), []
    page.set_default_timeout(PATIENCE_SECONDS * 1000)
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.goto("/projects/1/submissions/new/?example=transformer_block")
    page.get_by_label("Username").fill("owner")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")

    expect(page.get_by_label("Code", exact=True)).to_have_value(re.compile("class Model"))
    page.get_by_label("Code", exact=True).fill(SMALL_MODEL + "1 / 0")
    page.get_by_label("Device").select_option("gpu")
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_text("No online worker has a GPU")).to_be_visible()

    page.get_by_role("button", name="Run it on the CPU").click()
    expect(page.get_by_role("alert").first).to_contain_text("line 6 of model.py: ZeroDivisionError")

    page.get_by_role("link", name="Edit and resubmit").click()
    waits = "import os, time\nprint('<b>mended</b>')\nwhile not os.path.exists('models/small/go'): time.sleep(0.05)"
    page.get_by_label("Code", exact=True).fill(SMALL_MODEL + waits)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#log")).to_contain_text("== Taking the timeline\n<b>mended</b>")
    (team.processes.folder / "shelf/go").touch()
    expect(page.get_by_label("Top hotspots")).to_be_visible()
    assert problems == []


def test_a_cancel_ends_the_sandbox(team):
    submission_id = team.queue(SMALL_MODEL + "import os; print('hanging'); os.system('sleep 1000')")
    wait_for(lambda: "hanging" in team.log(submission_id))
    (sleeper,) = wait_for(lambda: sleepers(team.server.process))
    team.client.request("POST", f"/submissions/{submission_id}/cancellations")
    wait_for(lambda: has_ended(sleeper))


@pytest.mark.parametrize(("broker", "stop"), [("folder", signal.SIGTERM), ("redis", signal.SIGKILL)])
def test_a_submission_outlives_its_worker(processes, broker, stop):
    options = ["--device", "cpu", "--models", f"signs={processes.folder}/signs"]
    if broker == "redis":
        processes.use_postgres()
        processes.use_redis()
    else:
        options += ["--broker", "data/queue"]
    (processes.folder / "signs").mkdir()
    team = Team(processes)
    worker = team.start_worker(token := team.token("worker"), *options)
    wait_for(lambda: "Waiting for submissions" in processes.output())
    submission_id = team.queue(SMALL_MODEL + "import os; os.system('[ -e models/signs/go ] || sleep 1000')")
    (sleeper,) = wait_for(lambda: sleepers(worker))

    worker.send_signal(stop)
    assert worker.wait() == (0 if stop == signal.SIGTERM else -stop)
    wait_for(lambda: has_ended(sleeper))
    processes.expire_leases("submissions_submission")
    (processes.folder / "signs/go").touch()
    worker = team.start_worker(token, *options)

    submission = team.ended(submission_id)
    assert (submission["state"], submission["attempt"], len(team.workers())) == ("done", 2, 1)
    assert ("stopped answering" if stop == signal.SIGKILL else "was stopped") in team.log(submission_id)
    wait_for(lambda: not list(processes.folder.glob("kernelscope-submission-*")))

    team.server.post("/tokens/2/revoke/")
    assert worker.wait() == 2
    assert "Error: The API token is wrong, expired or revoked." in processes.output()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["worker", "--gpu", "--device", "cpu"], "needs a sandbox"),
        (["serve", "--gpu-worker", "--data-dir", "data"], "needs a sandbox"),
        (["worker", "--gpu", "--no-sandbox", "--device", "99"], "no device '99'"),
        (["worker", "--gpu", "--no-sandbox", "--device", "cpu", "--python", "new=absent"], "neither a Python"),
        (["worker", "--gpu", "--no-sandbox", "--device", "cpu"], "No server is named"),
        (["worker", "--device", "cpu"], "--device needs --gpu"),
        (["submit", "--project", "Kernels"], "either the files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_command_that_cannot_start_says_why(processes, arguments, message):
    processes.env["PATH"] = os.path.dirname(sys.executable)  # noqa: PTH120 (without bubblewrap)
    done = processes.run(*arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert message in done.stderr
