import html
import re

import pytest
from django.test import Client
from django.urls import reverse

from kernelscope_web.runs.panels import TABS
from tests.web.recordings import BLOCK_COUNTERS, BLOCK_TIMELINE


@pytest.fixture
def run(run_of):
    return run_of(BLOCK_TIMELINE, BLOCK_COUNTERS)


@pytest.fixture
def link(member, run):
    page = member.post(reverse("runs:links", args=[run.pk]), follow=True).text
    return re.search(r"http://testserver(/shared/[\w-]+/)", page)[1]


def test_a_visitor_reads_the_whole_report_and_is_led_nowhere_else(link, run):
    visitor, pages = Client(), {}
    unread = {f"{link}?tab={tab.slug}" for tab in TABS}
    while unread:
        response = visitor.get(url := unread.pop())
        assert response.status_code == 200, url
        pages[url] = html.unescape(response.getvalue().decode(errors="replace"))
        targets = set(re.findall(r'[=[,]"(/[^"#?]+)', pages[url]))
        assert all(target.startswith((link, "/static/")) for target in targets), targets
        unread |= {target for target in targets if target.startswith(link)} - pages.keys()

    assert {"kernels", "parts", "report.json", "hotspots.csv"} <= {url.split("/")[3] for url in pages}
    for private in (str(run.pk), run.project.name, BLOCK_COUNTERS.name):
        assert not [url for url, page in pages.items() if private in page]


def test_a_link_gives_no_file_and_changes_nothing(link, run):
    visitor = Client()
    assert visitor.get(f"{link}files/{run.files.first().pk}/").status_code == 404
    assert visitor.post(link).status_code == 405
    visitor.get(link)
    assert visitor.get(run.get_absolute_url()).url.startswith("/sign-in/")


def test_a_revoked_link_is_dead_at_once(member, link, run):
    assert "no-store" in Client().get(link).headers["Cache-Control"]
    member.post(reverse("runs:revoke_link", args=[run.pk, run.share_links.get().pk]))
    response = Client().get(link)
    assert (response.status_code, "It was revoked" in response.text, run.name in response.text) == (404, True, False)


def test_a_visitor_does_not_learn_what_else_was_uploaded(member, run_of, tmp_path):
    (tmp_path / "credentials").write_text("key = 1")
    (tmp_path / "salaries").touch()
    run = run_of(BLOCK_TIMELINE, tmp_path / "credentials", tmp_path / "salaries")
    link = run.share_links.create().get_absolute_url()
    for page in ("", "report.json"):
        shared, own = (member.get(url + page).getvalue().decode() for url in (link, run.get_absolute_url()))
        assert [(name in own, name in shared) for name in ("credentials", "salaries")] == [(True, False)] * 2
        assert "Some of the uploaded files were left out." in shared
