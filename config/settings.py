"""Django's settings, from the environment. Hooklane's own are read by `webhooks.conf`."""

from datetime import timedelta

from webhooks.conf import read_environment, whole_number

from . import PACKAGE
from .env import database, environment, parsers

EMBEDDED = environment.is_embedded()
_generated = environment.generated_secrets() if EMBEDDED else {}

SECRET_KEY = read_environment("SECRET_KEY", parsers.required, _generated.get("SECRET_KEY", ""))
WEBHOOK_ENCRYPTION_KEYS = read_environment(
    "WEBHOOK_ENCRYPTION_KEYS", str, _generated.get("WEBHOOK_ENCRYPTION_KEYS", "")
)
ALLOWED_HOSTS = read_environment("ALLOWED_HOSTS", parsers.host_names, ".localhost,127.0.0.1,[::1]")

if EMBEDDED:
    DATABASES = {"default": {"ENGINE": "webhooks.db.sqlite", "NAME": environment.private_database()}}
else:
    DATABASES = {"default": database.pooled_postgresql()}

# Longer than load balancers' usual 60 s, or one could send a call on a connection that is being closed.
WEB_IDLE_TIMEOUT = read_environment("WEB_IDLE_TIMEOUT", whole_number(1, 86_400), 75)
WEB_BODY_TIMEOUT = read_environment("WEB_BODY_TIMEOUT", whole_number(1, 86_400), 20)

_behind_tls_proxy = read_environment("BEHIND_TLS_PROXY", parsers.switch, "false")
PROXY_COUNT = read_environment("PROXY_COUNT", whole_number(0, 10), int(_behind_tls_proxy))
# These are for the pages. The API is never redirected, nor is a path of it that doesn't exist.
if _behind_tls_proxy:
    SECURE_REDIRECT_EXEMPT = ["^api/(?!docs$)", "^a2a/"]
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    # Browsers' preload lists ask for a year, so this binds no domain for good.
    SECURE_HSTS_SECONDS = 30 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

_mail = read_environment("EMAIL_URL", parsers.mail_server, "")
EMAIL_BACKEND = _mail.get("EMAIL_BACKEND", "django.core.mail.backends.dummy.EmailBackend")
EMAIL_HOST = _mail.get("EMAIL_HOST", "")
EMAIL_PORT = _mail.get("EMAIL_PORT", 25)
EMAIL_HOST_USER = _mail.get("EMAIL_HOST_USER") or ""
EMAIL_HOST_PASSWORD = _mail.get("EMAIL_HOST_PASSWORD") or ""
EMAIL_USE_TLS = _mail.get("EMAIL_USE_TLS", False)
EMAIL_USE_SSL = _mail.get("EMAIL_USE_SSL", False)
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = read_environment("DEFAULT_FROM_EMAIL", parsers.mail_address, "hooklane@localhost")

INSTALLED_APPS = [
    f"{PACKAGE}.apps.ServiceConfig",
    "webhooks",
    "openplatform",
    f"{PACKAGE}.apps.OperatorAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_celery_beat",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]

# The API, which has no sessions or cookies, skips these: see `config.wsgi`.
MIDDLEWARE = [
    f"{PACKAGE}.http.error_pages.refuse_redirected_posts",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
# By the pair, so that nobody can lock out an operator from elsewhere, nor an office by one name.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = f"{PACKAGE}.http.client_address.client_address"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_VERBOSE = False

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

CSRF_FAILURE_VIEW = f"{PACKAGE}.http.error_pages.csrf_failure"
ROOT_URLCONF = f"{PACKAGE}.urls"
WSGI_APPLICATION = f"{PACKAGE}.wsgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
FORMAT_MODULE_PATH = f"{PACKAGE}.http.formats"

STATIC_URL = "/static/"
STATIC_ROOT = read_environment("STATIC_ROOT", str, "") or None
# Served from the installed packages, so collectstatic is optional.
WHITENOISE_USE_FINDERS = True

REST_FRAMEWORK = {
    "UNAUTHENTICATED_USER": None,
    "DEFAULT_SCHEMA_CLASS": f"{PACKAGE}.http.openapi.schema.HooklaneSchema",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Hooklane",
    "VERSION": "1",
    "DESCRIPTION": "App webhooks, task webhooks, and the platform's calls for both.\n\n"
    "**Try it out makes real calls.** In their order, the examples make an app and an event type of their "
    "own, use them and delete them. On an installation in use, copy each numeric id from an earlier answer.",
    "APPEND_COMPONENTS": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    "OAS_VERSION": "3.1.0",
    "POSTPROCESSING_HOOKS": [
        f"{PACKAGE}.http.openapi.{hook}"
        for hook in ("schema.add_probes", "schema.mend_any_json", "examples.add_examples")
    ],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": """{
        deepLinking: true,
        validatorUrl: null,
        operationsSorter: (a, b) => a.getIn(["operation", "x-order"]) - b.getIn(["operation", "x-order"]),
    }""",
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": f"{PACKAGE}.runtime.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "hooklane": {"level": read_environment("LOG_LEVEL", parsers.log_level, "INFO")},
        "django": {"handlers": [], "level": "WARNING"},
        # A caller's 4xx is the caller's to see.
        "django.request": {"level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
    },
}
