"""A service's logs: one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime

from bisector.index.client import without_credentials

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message", "data"}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        } | {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return without_credentials(json.dumps(entry, default=str))


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    # These log each request's address, and a destination's address is a secret.
    for name in ("httpx", "apprise", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    for name in ("celery.app.trace", "celery.worker.strategy", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
