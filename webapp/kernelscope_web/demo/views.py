from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from kernelscope_web.demo.tour import stops
from kernelscope_web.projects.access import get_project


@require_safe
def tour(request: HttpRequest, project_id: int) -> HttpResponse:
    """Go to a stop, or end the tour. The session holds the stop, so that its bar stays while the user looks around."""
    project = get_project(request, project_id)
    every_stop = stops(project) if project.is_demo else []
    for number, stop in enumerate(every_stop, 1):
        if request.GET.get("stop") == str(number):
            request.session["tour"] = {
                "url": request.path,
                "number": number,
                "count": len(every_stop),
                "title": stop.title,
                "text": stop.text,
                "next": every_stop[number].title if number < len(every_stop) else "",
            }
            return redirect(stop.url)
    request.session.pop("tour", None)
    return redirect(project)
