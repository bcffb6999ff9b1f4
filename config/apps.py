from importlib import import_module

from django.apps import AppConfig, apps
from django.contrib import admin
from django.contrib.admin.apps import AdminConfig
from django.db.models.signals import post_migrate

from . import PACKAGE


class ServiceConfig(AppConfig):
    name = PACKAGE
    label = "hooklane"

    hooklane_chores = {"prune sessions": f"{PACKAGE}.runtime.sessions.prune_sessions"}


class OperatorAdminConfig(AdminConfig):
    default_site = f"{PACKAGE}.http.admin_site.OperatorSite"

    def ready(self) -> None:
        super().ready()
        operators, auth = import_module(f"{PACKAGE}.http.operators"), apps.get_app_config("auth")
        for name, pages in (("User", operators.Operators), ("Group", operators.Groups)):
            admin.site.unregister(auth.get_model(name))
            admin.site.register(auth.get_model(name), pages)
        # Each app's permissions are made at its own signal, and this app's comes after all that matter.
        post_migrate.connect(operators.add_groups, sender=apps.get_app_config("django_celery_beat"))
