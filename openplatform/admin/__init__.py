"""The open platform's pages, and those that span both contracts. Importing a module registers its pages."""

from openplatform.admin import (  # noqa: F401
    accounts,
    dashboard,
    deliveries,
    event_types,
    events,
    notices,
    subscriptions,
)
