"""For the tests that run inside pytest's own process: the embedded settings, on a throwaway folder."""

import os

from environ import Env

from config.env import environment

environment.prepare_for("")
os.environ["OPEN_WEBHOOK_ALLOWED_HOSTS"] = ""

from config.settings import *  # noqa: E402, F403

DATABASES["default"]["TEST"] = {"NAME": str(environment.data_dir() / "test.sqlite3")}  # noqa: F405
if url := os.environ.get("HOOKLANE_TEST_DATABASE_URL"):
    DATABASES["default"] = Env.db_url_config(url, engine="webhooks.db.postgresql")  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
