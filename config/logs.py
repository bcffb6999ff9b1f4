import logging
from datetime import UTC, datetime

import msgspec

# Besides a record's own attributes, those where Django and Celery attach whole requests.
_NOT_FIELDS = {*logging.makeLogRecord({}).__dict__, "message", "asctime", "request", "data"}


class JsonFormatter(logging.Formatter):
    """One object a line, with whatever was given as `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
            **{name: value for name, value in record.__dict__.items() if name not in _NOT_FIELDS},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info).encode(errors="replace").decode()
        return msgspec.json.encode(line, enc_hook=str).decode()
