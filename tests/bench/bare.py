"""Kingdom with two bare DRF views added, as yardsticks: one reads a row, and one commits a row."""

import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "kingdom_site.settings"
django.setup()


def add_the_yardsticks():
    from django.db import transaction
    from django.urls import path
    from django.utils import timezone
    from rest_framework.response import Response
    from rest_framework.views import APIView

    from governance.models import Kingdom, SignInAttempt
    from stage.api.urls import urlpatterns

    class Bare(APIView):
        def get(self, request):
            return Response({"name": Kingdom.objects.get().name})

        @transaction.atomic
        def post(self, request):
            return Response({"id": SignInAttempt.objects.create(username="a", address="b", made_at=timezone.now()).pk})

    urlpatterns.insert(0, path("bare", Bare.as_view()))


if __name__ == "__main__":
    from kingdom_site.cli import main

    add_the_yardsticks()
    main()
