import hashlib
import os
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from governance.rules.callers import AuthMode
from governance.rules.permissions import Permission
from governance.workspace.cell import Site
from governance.workspace.confinement.mechanisms import Choice
from kingdom_site.environment import (
    a_database,
    a_name,
    a_number,
    a_secret,
    a_switch,
    an_address,
    host_zone,
    listed,
    one_of,
    prepare_home,
    setting,
)

LEDGER_FILE, QUEUE_FILE = "kingdom.sqlite3", "queue.sqlite3"
KINGDOM_HOME, _OWN_KEY = prepare_home([LEDGER_FILE, QUEUE_FILE])
KINGDOM_HOME_ID = hashlib.sha256(f"home {_OWN_KEY}".encode()).hexdigest()[:16]
SECRET_KEY = setting("KINGDOM_SECRET_KEY", _OWN_KEY, a_secret)
KINGDOM_NAME = setting("KINGDOM_NAME", "My Kingdom", a_name)
KINGDOM_OWNER = setting("KINGDOM_OWNER", psutil.Process().username(), a_name)
KINGDOM_AUTH_MODE = setting("KINGDOM_AUTH_MODE", AuthMode.SESSION_BOUND, one_of(AuthMode))
KINGDOM_CONCURRENCY = setting("KINGDOM_CONCURRENCY", 4, a_number(1, 1000))
KINGDOM_PERMISSION_BASELINE = setting("KINGDOM_PERMISSION_BASELINE", Permission.WORKSPACE_WRITE, one_of(Permission))
KINGDOM_MAX_SUBTASK_DEPTH = setting("KINGDOM_MAX_SUBTASK_DEPTH", 1, a_number(1, 3))
KINGDOM_TRANSCRIPT_MB = setting("KINGDOM_TRANSCRIPT_MB", 10, a_number(1, 1000))
KINGDOM_KEEP_WORKTREES = setting("KINGDOM_KEEP_WORKTREES", 20, a_number(0, 10_000))
KINGDOM_PREVENT_IDLE_SLEEP = setting("KINGDOM_PREVENT_IDLE_SLEEP", False, a_switch)
KINGDOM_SITE = Site(
    KINGDOM_HOME,
    setting("KINGDOM_CONFINEMENT", Choice.AUTO, one_of(Choice)),
    tuple(os.environ.get("KINGDOM_READABLE", "").split(os.pathsep)),
)
KINGDOM_RUNNER_NAME = setting("KINGDOM_RUNNER_NAME", os.uname().nodename, a_name)
KINGDOM_DRAINED = setting("KINGDOM_DRAINED", False, a_switch)
KINGDOM_LEASE_SECONDS = setting("KINGDOM_LEASE_SECONDS", 30, a_number(3, 86_400))
KINGDOM_PUBLIC_URL = setting("KINGDOM_PUBLIC_URL", "", an_address("https", "http"))

_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE / "_assets" if (_PACKAGE / "_assets").is_dir() else _PACKAGE.parent

DEBUG = False
ROOT_URLCONF = "kingdom_site.urls"
INSTALLED_APPS = [
    "kingdom_site",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "drf_spectacular_sidecar",
    "governance",
    "stage",
]
MIDDLEWARE = [
    "kingdom_site.middleware.guard",
    "corsheaders.middleware.CorsMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "kingdom_site.middleware.localised",
    "kingdom_site.middleware.members_only",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "stage.views.frame.context",
            ],
            "builtins": ["django.templatetags.i18n", "django.templatetags.static", "stage.templatetags.kingdom"],
        },
    }
]

_SQLITE = {
    "ENGINE": "governance.backends.sqlite",
    "NAME": KINGDOM_HOME / LEDGER_FILE,
    "OPTIONS": {"timeout": 30, "init_command": "PRAGMA synchronous = FULL"},
}
_DATABASE = setting("KINGDOM_DATABASE_URL", _SQLITE, a_database)
DATABASES = {"default": _DATABASE | {"CONN_MAX_AGE": None}}
KINGDOM_PLACE = KINGDOM_HOME if _DATABASE is _SQLITE else f"the PostgreSQL database {_DATABASE['NAME']}"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
HUEY = {
    "huey_class": "governance.doorbell.DoorbellHuey",
    "name": f"kingdom{KINGDOM_HOME_ID}",
    "url": setting("KINGDOM_QUEUE_URL", "", an_address("postgres", "postgresql", "redis", "rediss")),
    "filename": str(KINGDOM_HOME / QUEUE_FILE),
    "immediate": False,
    "results": False,
}

LOOPBACK_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
ALLOWED_HOSTS = [
    *LOOPBACK_HOSTS,
    *listed("KINGDOM_ALLOW_HOSTS"),
    *filter(None, [urlsplit(KINGDOM_PUBLIC_URL).hostname]),
]
CORS_ALLOWED_ORIGINS = [origin.rstrip("/") for origin in listed("KINGDOM_ALLOW_ORIGINS")]
CORS_URLS_REGEX = r"^/api/"
CORS_ALLOW_HEADERS = ["authorization", "content-type", "idempotency-key", "x-kingdom-client"]
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 << 20  # a form spells each byte of Chinese text with three
FILE_UPLOAD_TEMP_DIR = KINGDOM_HOME / "imports"
# Browsers share cookies between the ports of a host, so two kingdoms need two names.
_HOME_TAG = hashlib.sha256(os.fsencode(KINGDOM_PUBLIC_URL or KINGDOM_HOME)).hexdigest()[:8]
SESSION_COOKIE_NAME = f"kingdom_session_{_HOME_TAG}"
SESSION_COOKIE_AGE = 30 * 24 * 3600
CSRF_COOKIE_NAME = f"kingdom_csrf_{_HOME_TAG}"
CSRF_COOKIE_HTTPONLY = True

if KINGDOM_PUBLIC_URL.startswith("https:"):
    MIDDLEWARE[1:1] = ["django.middleware.security.SecurityMiddleware"]
    MIDDLEWARE += ["django.middleware.clickjacking.XFrameOptionsMiddleware"]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = urlsplit(KINGDOM_PUBLIC_URL).netloc
    SECURE_REDIRECT_EXEMPT = ["^api/"]  # the command line on this machine calls past the proxy
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]  # other hosts of the domain are not Kingdom's to bind
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["stage.api.access.BearerOrSession"],
    "DEFAULT_PERMISSION_CLASSES": ["stage.api.access.Known"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "stage.api.transport.AlwaysJSON",
    "DEFAULT_PARSER_CLASSES": [],
    "DEFAULT_RENDERER_CLASSES": ["stage.api.transport.Renderer"],
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "stage.api.transport.explain",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "UNAUTHENTICATED_USER": None,
}
SPECTACULAR_SETTINGS = {"OAS_VERSION": "3.1.0", "POSTPROCESSING_HOOKS": [], "ENUM_GENERATE_CHOICE_DESCRIPTION": False}

STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
WHITENOISE_ALLOW_ALL_ORIGINS = False

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LOCALE_PATHS = [_PACKAGE.parent / "stage" / "locale"]  # or the admin's translations of common words would win
LANGUAGE_COOKIE_NAME = "kingdom_language"
USE_TZ = True
TIME_ZONE = host_zone()

_STRUCTURED = setting("KINGDOM_JSON_LOGS", False, a_switch)
_JSON = {"()": "pythonjsonlogger.json.JsonFormatter", "fmt": "%(levelname)s %(name)s %(message)s", "timestamp": True}
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"chosen": _JSON if _STRUCTURED else {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "chosen"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "kingdom.events": {"level": "INFO" if _STRUCTURED else "WARNING"},
    },
}
