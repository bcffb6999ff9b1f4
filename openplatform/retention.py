"""Prunes old notices, and the replay jobs and portal links that ended long ago."""

from datetime import datetime

from openplatform.models import Notice, PortalLink, ReplayJob
from webhooks.engine.maintenance.age_scan import AgeScan


def prune_notices(ids: list[int], before: datetime) -> None:
    Notice.objects.filter(pk__in=ids, created_at__lt=before).delete()


def prune_jobs(ids: list[int], before: datetime) -> None:
    ReplayJob.objects.filter(pk__in=ids, updated_at__lt=before).exclude(
        status=ReplayJob.Status.RUNNING
    ).delete()


def prune_links(ids: list[int], before: datetime) -> None:
    PortalLink.objects.filter(pk__in=ids, expires_at__lt=before).delete()


LINKS = AgeScan(PortalLink, prune_links)
NOTICES = AgeScan(Notice, prune_notices)
JOBS = AgeScan(ReplayJob, prune_jobs)
