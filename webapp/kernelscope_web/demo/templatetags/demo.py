from typing import Any

from django import template

from kernelscope_web.demo.tour import stops
from kernelscope_web.projects.models import Project

register = template.Library()


@register.inclusion_tag("demo/_tour.html")
def demo_tour(project: Project) -> dict[str, Any]:
    """Show the tour on the demo project, and nothing on any other."""
    return {"project": project, "stops": stops(project) if project.is_demo else []}
