"""These views create and revoke share links, and show a report through one."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from kernelscope_web.accounts.session import current_user
from kernelscope_web.runs.access import get_run
from kernelscope_web.runs.models import ShareLink
from kernelscope_web.teams.models import Right
from kernelscope_web.ui.links import absolute_url

View = Callable[..., HttpResponseBase]


def links(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id, Right.WRITE)
    if request.method == "POST":
        run.share_links.create(created_by=current_user(request))
        return redirect("runs:links", run.pk)
    rows = run.share_links.select_related("created_by")
    shown = [(link, absolute_url(link.get_absolute_url(), request)) for link in rows]
    return render(request, "runs/links.html", {"run": run, "links": shown})


@require_POST
def revoke(request: HttpRequest, run_id: UUID, link_id: int) -> HttpResponse:
    get_object_or_404(get_run(request, run_id, Right.WRITE).share_links, pk=link_id).delete()
    messages.success(request, "The link no longer works.")
    return redirect("runs:links", run_id)


def through_link(view: View) -> View:
    @login_not_required
    @require_safe
    @never_cache  # or it would outlive its revocation
    def shared(request: HttpRequest, secret: str, **arguments: Any) -> HttpResponseBase:
        links = ShareLink.objects.exclude(run__results_folder="").select_related("run__job")
        if not (link := links.filter(secret=secret).first()):
            return render(request, "runs/link_closed.html", status=404)
        run = link.run
        run.shared_as = secret
        vars(request)["shared_run"] = run
        response = view(request, run.pk, **arguments)
        response["X-Robots-Tag"] = "noindex"
        return response

    return shared
