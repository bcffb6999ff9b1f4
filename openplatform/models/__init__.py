from openplatform.models.accounts import (
    MAX_SITE_ID,
    PLATFORM_ID,
    AlarmLimit,
    ApiKey,
    App,
    Platform,
    PortalChange,
    PortalLink,
    SiteGrant,
    Usage,
    new_version,
)
from openplatform.models.events import Broadcast, EventType, Skipped
from openplatform.models.notices import Mailbox, Notice
from openplatform.models.subscriptions import ReplayJob, Subscription, masked_auth

__all__ = [
    "MAX_SITE_ID",
    "PLATFORM_ID",
    "AlarmLimit",
    "ApiKey",
    "App",
    "Broadcast",
    "EventType",
    "Mailbox",
    "Notice",
    "Platform",
    "PortalChange",
    "PortalLink",
    "ReplayJob",
    "SiteGrant",
    "Skipped",
    "Subscription",
    "Usage",
    "masked_auth",
    "new_version",
]
