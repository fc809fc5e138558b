from django.urls import include, path

from kernelscope_web.dashboard.views import home, project_page
from kernelscope_web.demo.views import tour
from kernelscope_web.server.api import api
from kernelscope_web.server.health import healthz
from kernelscope_web.server.metrics import metrics

handler500 = "kernelscope_web.common.refusals.server_error"

urlpatterns = [
    path("", home, name="home"),
    path("projects/<int:project_id>/", project_page, name="project"),
    path("projects/<int:project_id>/tour/", tour, name="tour"),
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("api/v1/", api.urls),
    path("", include("kernelscope_web.accounts.urls")),
    path("", include("kernelscope_web.alerts.urls")),
    path("", include("kernelscope_web.briefs.urls")),
    path("", include("kernelscope_web.history.urls")),
    path("", include("kernelscope_web.projects.urls")),
    path("", include("kernelscope_web.runs.urls")),
    path("", include("kernelscope_web.sign_in.urls")),
    path("", include("kernelscope_web.submissions.urls")),
    path("", include("kernelscope_web.sweeps.urls")),
    path("", include("kernelscope_web.teams.urls")),
    path("", include("kernelscope_web.teams.tokens.urls")),
    path("", include("kernelscope_web.submissions.trials.urls")),
    path("", include("kernelscope_web.submissions.tuning.urls")),
    path("", include("kernelscope_web.submissions.workers.urls")),
]
