"""Django's settings, from the environment. Hooklane's own are read by `webhooks.conf`."""

from typing import Any

import environ

from config import environment
from webhooks.conf import items, read_environment, whole_number


def _required(value: str) -> str:
    if not value:
        raise ValueError("it is required when DATABASE_URL and REDIS_URL are set")
    return value


def _postgresql(url: str) -> dict[str, Any]:
    if not url.startswith(("postgres://", "postgresql://")):
        raise ValueError("expected postgres://user:password@host:port/database")
    database: dict[str, Any] = environ.Env.db_url_config(url)
    if not database.get("NAME"):
        raise ValueError("it names no database, or its port is not a number")
    pool = {
        "min_size": 1,
        "max_size": read_environment("DATABASE_POOL_SIZE", whole_number(2, 1000), 10),
        # While the database is away, callers get 503 after this long, and the pool keeps trying briskly.
        "timeout": 3,
        "reconnect_timeout": 2,
    }
    options = {"connect_timeout": 5, "prepare_threshold": 5, "pool": pool} | database.get("OPTIONS", {})
    return database | {"ENGINE": "config.db.postgresql", "OPTIONS": options}


def _log_level(value: str) -> str:
    if value.upper() not in ("DEBUG", "INFO", "WARNING", "ERROR"):
        raise ValueError("expected DEBUG, INFO, WARNING or ERROR")
    return value.upper()


EMBEDDED = environment.is_embedded()
_generated = environment.generated_secrets() if EMBEDDED else {}

SECRET_KEY = read_environment("SECRET_KEY", _required, _generated.get("SECRET_KEY", ""))
WEBHOOK_ENCRYPTION_KEYS = read_environment(
    "WEBHOOK_ENCRYPTION_KEYS", _required, _generated.get("WEBHOOK_ENCRYPTION_KEYS", "")
)
ALLOWED_HOSTS = list(read_environment("ALLOWED_HOSTS", items, ".localhost,127.0.0.1,[::1]"))

if EMBEDDED:
    DATABASES = {
        "default": {"ENGINE": "config.db.sqlite", "NAME": environment.data_dir() / "hooklane.sqlite3"}
    }
else:
    DATABASES = {"default": read_environment("DATABASE_URL", _postgresql, "")}

INSTALLED_APPS = [
    "config",
    "webhooks",
    "openplatform",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_celery_beat",
    "rest_framework",
]

# The API, which has no sessions or cookies, skips these: see `config.wsgi`.
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

ROOT_URLCONF = "config.urls"
WSGI_APPLICATION = "config.wsgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

STATIC_URL = "/static/"
# Served from the installed packages, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True

REST_FRAMEWORK = {"UNAUTHENTICATED_USER": None}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "config.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "hooklane": {"level": read_environment("LOG_LEVEL", _log_level, "INFO")},
        "django": {"handlers": [], "level": "WARNING"},
        # A caller's 4xx is the caller's to see.
        "django.request": {"level": "ERROR"},
    },
}
