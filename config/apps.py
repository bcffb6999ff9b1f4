from django.apps import AppConfig
from django.contrib.admin.apps import AdminConfig

from . import PACKAGE


class ServiceConfig(AppConfig):
    name = PACKAGE
    label = "hooklane"

    hooklane_chores = {"prune sessions": f"{PACKAGE}.runtime.sessions.prune_sessions"}


class OperatorAdminConfig(AdminConfig):
    default_site = f"{PACKAGE}.http.admin_site.OperatorSite"
