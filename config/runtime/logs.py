import logging
import re
from datetime import UTC, datetime

import msgspec

# Besides a record's own attributes, those where Django and Celery attach whole requests.
_NOT_FIELDS = {*logging.makeLogRecord({}).__dict__, "message", "asctime", "request", "data"}

# Hooklane's own lines hold no credentials, but a library's may quote a URL or a request.
_CREDENTIALS = re.compile(
    r"""
      (://[^\s:/@]*:) [^\s/]+ (?=@)
    | ([?&][^\s?&=]+=) [^\s&"']+
    | \b(oag_|opl_|whsec_|whsk_) [\w+/=]{16,}
    """,
    re.VERBOSE,
)


class JsonFormatter(logging.Formatter):
    """One object a line, with whatever was given as `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in record.__dict__.items() if name not in _NOT_FIELDS},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        safe = {name: _safe(value) if isinstance(value, str) else value for name, value in line.items()}
        return msgspec.json.encode(safe, enc_hook=lambda value: _safe(str(value))).decode()


def _safe(text: str) -> str:
    return _CREDENTIALS.sub(r"\1\2\3***", text.encode(errors="replace").decode())


class WithoutThreadAdvice(logging.Filter):
    """Granian warns of more threads than cores. Ours mostly wait for a shared commit, and are no setting."""

    def filter(self, record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith("Configuration allows spawning")
