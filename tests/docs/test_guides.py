"""The guides' commands must work, and print what the guides show.

A `console` block is run. In its output, `…` stands for any text, and on a line of its own for any lines. Numbers must
match, unless the paragraph before the block says that they will differ. Other blocks need a GPU, the reader's own
files or a quiet machine, so only their commands and options are checked.
"""

import re
import shlex
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

import click
import pytest

from kernelscope.cli import kernelscope
from tests.web.processes import Processes, free_port, wait_for

ROOT = Path(__file__).parents[2]
GUIDES = ROOT / "docs/guides"
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
# The guides of one session share a shell: the pull request goes to the team's server.
SESSIONS = [["training"], ["serving"], ["out-of-memory"], ["kernels"], ["team", "pull-requests"]]
NUMBER = r"\d(?:[\d,.]*\d)?"


class Block(NamedTuple):
    lead_in: str
    language: str
    text: str


def blocks(page):
    found = re.findall(r"((?:[^\n]+\n)*)\n```(\w*)\n(.*?)^```$", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    return [Block(" ".join(lead_in.split()), language, text) for lead_in, language, text in found]


def transcript(block):
    """Returns each command, with the output that follows it."""
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text, flags=re.MULTILINE)


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def first_stale_line(shown, printed, numbers_differ=False):
    """Returns the first line that is shown and was not printed at its place, or None."""
    text, pattern = "".join(f"{line}\n" for line in lines(printed)), ""
    for line in lines(shown):
        parts = [re.split(NUMBER, part) if numbers_differ else [part] for part in line.split("…")]
        words = ".*".join(NUMBER.join(map(re.escape, part)) for part in parts)
        pattern += r"(?:.*\n)*?" if line == "…" else rf"{words}\n"
        if not re.match(pattern, text):
            return line
    return None if re.fullmatch(pattern, text) else "(it printed more)"


class Shell:
    """A reader's terminal in a clone, which keeps its variables from one command to the next."""

    def __init__(self, processes):
        self.processes, self.port = processes, free_port()
        for name in ("collectors", "tests", "webapp"):
            (processes.folder / name).symlink_to(ROOT / name)
        processes.env["PATH"] = f"{Path(sys.executable).parent}:{processes.env['PATH']}"
        processes.env["HOME"] = str(processes.folder)
        processes.sqlite_file = processes.folder / "kernelscope-data/db.sqlite3"

    def follow(self, guide):
        for block in blocks(guide):
            if name := re.search(r"Save it as `(.+)`", block.lead_in):
                (self.processes.folder / name[1]).write_text(block.text)
            elif block.language == "console":
                self.check(block._replace(text=re.sub(r"(:|--port )8000", rf"\g<1>{self.port}", block.text)))

    def check(self, block):
        steps = transcript(block)
        assert steps
        for (command, shown), (following, its_output) in zip(steps, [*steps[1:], ("", "")], strict=True):
            if command == "echo $?":
                continue
            is_server = command.startswith("kernelscope serve")
            status, printed = self.serve(command, shown) if is_server else self.run(command)
            assert status == (int(its_output) if following == "echo $?" else 0), f"$ {command}\n{printed}"
            stale = first_stale_line(shown, printed, "numbers will differ" in block.lead_in)
            assert stale is None, f"$ {command}\n{printed}"

    def run(self, command):
        folder, script = self.processes.folder, f"trap 'env -0 > .variables' EXIT\nexec 2>&1\n{command}"
        done = subprocess.run(
            ["bash", "-c", script], cwd=folder, env=self.processes.env, stdout=subprocess.PIPE, text=True, check=False
        )
        self.processes.env = dict(each.split("=", 1) for each in (folder / ".variables").read_text().split("\0")[:-1])
        return done.returncode, done.stdout

    def serve(self, command, shown):
        self.processes.shorten_first_start()
        server = self.processes.start("bash", "-c", f"exec {command}")
        wait_for(lambda: server.poll() is not None or self.processes.output().count("\n") >= shown.count("\n"))
        return server.poll() or 0, self.processes.output()


@pytest.mark.slow
@pytest.mark.parametrize("session", SESSIONS, ids="+".join)
def test_a_reader_sees_what_the_guide_shows(session, tmp_path):
    with Processes(tmp_path) as processes:
        shell = Shell(processes)
        for name in session:
            shell.follow(GUIDES / f"{name}.md")


def test_every_guide_is_followed():
    assert {name for session in SESSIONS for name in session} == {guide.stem for guide in GUIDES.glob("*.md")}


@pytest.mark.parametrize(
    ("shown", "stale"),
    [
        ("Step 1.5 ms\n…\nGain …×", None),
        ("Step 1.6 ms\n…", "Step 1.6 ms"),
        ("Step 1.5 ms\nGain 2×", "Gain 2×"),
        ("…\nGain 2×\n…\nStep 1.5 ms", "Step 1.5 ms"),
        ("Step 1.5 ms", "(it printed more)"),
    ],
)
def test_stale_output_is_noticed(shown, stale):
    assert first_stale_line(shown, "Step   1.5 ms\nIdle 3%\nGain 2×\n") == stale


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_that_a_page_shows_has_those_options(page):
    commands = kernelscope.commands | {each.name: each.load() for each in entry_points(group="kernelscope.commands")}
    scripts = "".join(block.text for block in blocks(page) if block.language in ("sh", "yaml"))
    for name, rest in re.findall(r"(?:^| )kernelscope ([a-z][a-z-]*)([^|>\n]*)", scripts.replace("\\\n", ""), re.M):
        command = commands[name]
        command.make_parser(click.Context(command, **command.context_settings)).parse_args(
            shlex.split(rest, comments=True)
        )
