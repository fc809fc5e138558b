from django.urls import path

from kernelscope_web.submissions import views

app_name = "submissions"
urlpatterns = [
    path("projects/<int:project_id>/submissions/", views.submission_list, name="list"),
    path("projects/<int:project_id>/submissions/new/", views.new, name="new"),
    path("submissions/<int:submission_id>/", views.detail, name="detail"),
    path("submissions/<int:submission_id>/parts/progress/", views.progress, name="progress"),
    path("submissions/<int:submission_id>/log.txt", views.log, name="log"),
    path("submissions/<int:submission_id>/files/<int:file_id>/", views.file, name="file"),
    path("submissions/<int:submission_id>/cancel/", views.cancel, name="cancel"),
    path("submissions/<int:submission_id>/rerun/", views.rerun, name="rerun"),
    path("submissions/<int:submission_id>/move-to-cpu/", views.move_to_cpu, name="move_to_cpu"),
    path("submissions/<int:submission_id>/delete/", views.delete, name="delete"),
    path("tasks/<int:task_id>/", views.leaderboard, name="leaderboard"),
]
