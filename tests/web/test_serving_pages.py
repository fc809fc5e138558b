"""A serving run's page, and the page of each kind of step."""

import re

import pytest

from kernelscope_web.runs import storage
from tests.analysis.serving.server import Server, decodes
from tests.web.pages import words


@pytest.fixture
def run(analyzed_run, tmp_path):
    machine = Server(sorts=True).run(*decodes(8), (8, 4096), *decodes(9, 30))
    return analyzed_run(machine.save(tmp_path / "trace.json"), path="trace.json")


def test_the_page_speaks_of_tokens_and_gives_the_fix_for_the_slowest(member, run):
    page = words(member.get(run.get_absolute_url()).text)
    for expected in ("vLLM takes about", "Time per output token", "A decode step", "Smaller prefill chunks"):
        assert expected in page


def test_a_kinds_page_keeps_its_kind_in_its_parts_and_what_if(member, run):
    mixed = storage.read_report(run).of_kind("mixed")
    page = member.get(run.url("detail", step_kind="mixed")).text
    assert "A mixed step takes" in page
    parts = re.findall(r'hx-get="(/runs/[^"?]+)', page)
    assert parts
    assert all("/mixed/" in part for part in parts)
    what_if = member.get(run.url("what_if", step_kind="mixed"), {"kernel": mixed.hotspots[0].id, "times": 2})
    assert what_if.context["result"].step_ms_before == pytest.approx(mixed.step.real_ms)


def test_a_kind_that_the_run_lacks_is_not_found_and_a_link_opens_those_that_it_has(member, client, run):
    assert member.get(run.url("detail", step_kind="prefill")).status_code == 404
    link = run.share_links.create().get_absolute_url()
    client.logout()
    assert "A mixed step takes" in client.get(f"{link}mixed/").text
    assert client.get(run.url("detail", step_kind="mixed")).status_code == 302


def test_no_task_is_offered_for_a_kernel_without_an_operator(member, run):
    assert "Export as task" not in member.get(run.url("kernel", storage.read_report(run).hotspots[0].id)).text
