"""The log's two formats. In both, a client's text cannot forge a line or drive a terminal."""

import json
import logging
import textwrap
from datetime import UTC, datetime


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{self.formatTime(record)} {record.levelname:<7} {printable(record.getMessage())}"
        if record.exc_info:
            trace = map(printable, self.formatException(record.exc_info).split("\n"))
            line += "\n" + textwrap.indent("\n".join(trace), "    ")
        return line


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def start_logging(level: str, style: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if style == "json" else TextFormatter())
    # Libraries may log requests, and with them passwords, below this level.
    least_for_libraries = max(logging.getLevelNamesMapping()[level.upper()], logging.WARNING)
    logging.basicConfig(level=least_for_libraries, handlers=[handler])
    logging.getLogger("leveret").setLevel(level.upper())
    logging.captureWarnings(True)
