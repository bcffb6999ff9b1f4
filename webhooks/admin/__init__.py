"""What the admin's pages are made of, and the pages of the task contract."""

from webhooks.admin import tasks  # noqa: F401 (importing registers its pages)
