from django.urls import path

from stage.views import board, commands, diffs, records, setup, signing_in, tasks

urlpatterns = [
    path("", board.home, name="home"),
    path("do/<name>", commands.perform, name="do"),
    path("drop", commands.drop, name="drop"),
    path("review", tasks.next_review, name="next-review"),
    path("tasks/new", tasks.new, name="new-task"),
    path("tasks/<task_id>", tasks.task_page, name="task"),
    path("tasks/<task_id>/edit", tasks.edit, name="edit-task"),
    path("tasks/<task_id>/review/<int:attempt_no>", tasks.desk, name="desk"),
    path("tasks/<task_id>/diff", diffs.files, name="diff"),
    path("tasks/<task_id>/diff/lines", diffs.more_lines, name="diff-lines"),
    path("tasks/<task_id>/output/<int:run_id>", tasks.check_output, name="check-output"),
    path("executions/<execution_id>/transcript", tasks.transcript, name="transcript"),
    path("insights", records.insights, name="insights"),
    path("log", records.log, name="log"),
    path("settings", setup.territories, name="territories"),
    path("settings/territories/<territory_id>", setup.territory, name="territory"),
    path("settings/seats", setup.seats, name="seats"),
    path("settings/tokens", setup.tokens, name="tokens"),
    path("settings/people", setup.people, name="people"),
    path("settings/machine", setup.machine, name="machine"),
    path("account", signing_in.account, name="account"),
    path("login/", signing_in.with_password, name="password"),
    path("login/<secret>", signing_in.with_link, name="sign-in"),
    path("logout", signing_in.sign_out, name="sign-out"),
]
