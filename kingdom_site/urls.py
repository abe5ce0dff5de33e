from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("api/", include("stage.api.urls")),
    path("admin/", admin.site.urls),
    path("", include("stage.views.urls")),
]

handler400 = "stage.api.transport.bad_request"
handler500 = "stage.api.transport.server_error"
