"""Where a script's changes go. Each script calls `fix` where it would first run its model or use its optimizer."""

import runpy
import subprocess

import pytest

TOP = "from torch import nn, optim\n"
LINE = "model.compile()"


@pytest.fixture
def patched(tmp_path):
    """Returns the script with its patch applied, or None if there is no patch."""
    import torch

    from kernelscope.trials.child.placement import CallSite, Patch

    def patched(source, lines=(LINE,), top=TOP):
        (path := tmp_path / "train.py").write_bytes((top + source).encode())
        patch = Patch(tmp_path)

        def fix(part, line=0):
            if isinstance(part, torch.nn.Module):
                patch.add_lines(part, list(lines))
            else:
                patch.add_keywords(part, CallSite(path, line + 1) if line else None, {"fused": True})

        runpy.run_path(str(path), {"fix": fix})
        if not patch.text():
            return None
        subprocess.run(["git", "apply", "-"], input=patch.text().encode(), cwd=tmp_path, check=True)
        return path.read_bytes().decode().removeprefix(top)

    return patched


@pytest.fixture(autouse=True)
def _only_the_script_is_the_users(tmp_path, monkeypatch):
    from kernelscope.trials.child import placement

    monkeypatch.setattr(placement, "is_users_file", lambda name: name == str(tmp_path / "train.py"))


@pytest.mark.parametrize(
    "expected",
    [
        "net = nn.ReLU()\n+net.compile()\nfor epoch in [1]:\n    for batch in [1]:\n        fix(net)\n",
        "for fold in [1]:\n    net = nn.ReLU()\n+    net.compile()\n    while fix(net):\n        pass",
        "def step(m):\n\tfix(m)\ndef main():\n\tm = nn.ReLU()\n+\tm.compile()\n\tif m: step(m)\nmain()\n",
        "gan = nn.ModuleDict({'g': nn.ReLU()})  # é\n+gan.g.compile()\nfix(\n    gan.g)\n",
        "parts = nn.Sequential(nn.ReLU())\n+parts.get_submodule('0').compile()\nfix(parts[0])\n",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_models_lines_go_before_the_loop_that_runs_it_under_its_own_name(patched, expected, newline):
    lines, top = expected.replace("\n", newline).splitlines(keepends=True), TOP.replace("\n", newline)
    source = "".join(line for line in lines if not line.startswith("+"))

    assert patched(source, top=top) == "".join(line.removeprefix("+") for line in lines)


def test_torch_is_imported_where_the_script_has_not_done_so(patched):
    assert patched("m = nn.ReLU()\nfix(m)\n", ["torch.f(model)"]) == "m = nn.ReLU()\nimport torch\ntorch.f(m)\nfix(m)\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("w, lr=1", "w, lr=1, fused=True"),
        ("\n    w,\n    lr=1,  # é\n", "\n    w,\n    lr=1, fused=True,  # é\n"),
        ("w, fused=None, lr=1", "w, fused=True, lr=1"),
        ("(each for each in w)", "(each for each in w), fused=True"),
        ("each for each in w", None),
        ("w, **{'fused': None}", None),
    ],
)
def test_keywords_go_into_the_call_where_that_is_safe(patched, before, after):
    source = "w = list(nn.Linear(1, 1).parameters())\no = optim.SGD({})\nfix(o, 2)\n"

    assert patched(source.format(before)) == (after and source.format(after))


@pytest.mark.parametrize("source", ["fix(nn.ReLU())", "fix(optim.SGD(nn.Linear(1, 1).parameters()))"])
def test_what_has_no_name_or_is_made_by_a_library_gets_no_patch(patched, source):
    assert patched(source) is None
