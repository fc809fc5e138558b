from django.urls import include, path, register_converter

from kernelscope_web.runs.views import changes, downloads, listing, report, sharing, timeline

# The report's pages. A read-only link opens these, and no others.
REPORT: list[tuple[str, sharing.View, str]] = [
    ("", report.detail, "detail"),
    ("kernels/<str:kernel_id>/", report.kernel, "kernel"),
    ("report.json", downloads.report_json, "report_json"),
    ("hotspots.csv", downloads.hotspots_csv, "hotspots_csv"),
    ("trace.json.gz", timeline.download, "perfetto"),
    # Fragments for htmx and the timeline, which change with the pages.
    ("parts/hotspots/", report.hotspots, "hotspots"),
    ("parts/tabs/", report.tabs, "tabs"),
    ("parts/what-if/", report.what_if, "what_if"),
    ("parts/timeline/outline/", timeline.outline, "timeline_outline"),
    ("parts/timeline/window/", timeline.window, "timeline_window"),
    ("parts/timeline/event/", timeline.event, "timeline_event"),
    ("parts/timeline/search/", timeline.search, "timeline_search"),
]
# Each of them again, for one kind of step in a serving run.
register_converter(report.KindConverter, "step_kind")
REPORT += [(f"<step_kind:kind>/{route}", report.of_kind(view), name) for route, view, name in REPORT]

for_the_team = [
    path("runs/", listing.search, name="search"),
    path("projects/<int:project_id>/upload/", changes.upload, name="upload"),
    *(path(f"runs/<uuid:run_id>/{route}", view, name=name) for route, view, name in REPORT),
    path("runs/<uuid:run_id>/parts/progress/", report.progress, name="progress"),
    path("runs/<uuid:run_id>/edit/", changes.edit, name="edit"),
    path("runs/<uuid:run_id>/analyze/", changes.analyze_again, name="analyze_again"),
    path("runs/<uuid:run_id>/split/", changes.split, name="split"),
    path("runs/<uuid:run_id>/delete/", changes.delete, name="delete"),
    path("runs/<uuid:run_id>/files/", changes.files, name="files"),
    path("runs/<uuid:run_id>/files/<int:file_id>/remove/", changes.remove_file, name="remove_file"),
    path("runs/<uuid:run_id>/files/<int:file_id>/", downloads.uploaded_file, name="file"),
    path("runs/<uuid:run_id>/links/", sharing.links, name="links"),
    path("runs/<uuid:run_id>/links/<int:link_id>/revoke/", sharing.revoke, name="revoke_link"),
]
for_visitors = [
    path(f"shared/<slug:secret>/{route}", sharing.through_link(view), name=name) for route, view, name in REPORT
]
urlpatterns = [path("", include((for_the_team, "runs"))), path("", include((for_visitors, "shared")))]
