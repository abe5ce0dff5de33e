from django.urls import path

from stage.views import commands, pages, signing_in

urlpatterns = [
    path("", pages.home, name="home"),
    path("do/<name>", commands.perform, name="do"),
    path("login/<secret>", signing_in.sign_in, name="sign-in"),
    path("logout", signing_in.sign_out, name="sign-out"),
]
