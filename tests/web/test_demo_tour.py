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
    assert [member.get(url).status_code for url in stops.values()] == [200] * 8


def test_a_stop_goes_with_its_run(member, demo):
    before = tour(member.get(demo.get_absolute_url()))
    demo.runs.get(name=FUSED).delete()
    assert before.keys() - tour(member.get(demo.get_absolute_url())).keys() == {"Check a fix"}


def test_the_dashboard_offers_the_tour_until_there_is_another_project(member, demo):
    assert tour(member.get("/")) == tour(member.get(demo.get_absolute_url()))
    own = demo.team.projects.create(name="Mine")
    assert tour(member.get("/")) == tour(member.get(own.get_absolute_url())) == {}
