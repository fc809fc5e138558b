import html
import re

import pytest

from kernelscope_web.demo.project import FUSED, load_demo
from kernelscope_web.projects.models import Project


@pytest.fixture
def demo(member, project):
    project.delete()
    load_demo()
    return Project.objects.get()


def tour(response):
    links = re.findall(r'<li><a class="card" href="([^"]+)"><b>([^<]+)', response.text)
    return {title: html.unescape(url) for url, title in links}


def test_each_stop_opens_even_before_its_runs_are_analysed(member, demo):
    stops = tour(member.get(demo.get_absolute_url()))
    assert [member.get(url, follow=True).status_code for url in stops.values()] == [200] * 8


def test_each_stop_leads_to_the_next_until_the_tour_ends(member, demo):
    stops = tour(member.get(demo.get_absolute_url()))
    url, visited = next(iter(stops.values())), []
    while bar := re.search(r'(?s)aria-label="Tour">.*?</nav>', member.get(url, follow=True).text):
        visited.append(re.search(r"of \d+: (.+?)\.</b>", bar[0])[1])
        url = re.search(r'primary" href="([^"]+)', bar[0])[1]
    assert visited == list(stops)


def test_a_stop_goes_with_its_run(member, demo):
    before = tour(member.get(demo.get_absolute_url()))
    demo.runs.get(name=FUSED).delete()
    assert before.keys() - tour(member.get(demo.get_absolute_url())).keys() == {"Check a fix"}


def test_the_dashboard_offers_the_tour_until_there_is_another_project(member, demo):
    assert tour(member.get("/")) == tour(member.get(demo.get_absolute_url()))
    own = demo.team.projects.create(name="Mine")
    assert tour(member.get("/")) == tour(member.get(own.get_absolute_url())) == {}
