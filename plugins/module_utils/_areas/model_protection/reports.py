"""Telling the journal, from where log_shipping takes it to the SIEM."""

from __future__ import annotations

import json
import sys
import syslog
from typing import Any

from ..._core.state import models

LONGEST_TEXT = 400


def report(event: str, fields: dict[str, Any], is_alert: bool = True) -> None:
    """One line of JSON, so no file's name can pass for another field."""
    short = {key: value[-LONGEST_TEXT:] if isinstance(value, str) else value for key, value in fields.items()}
    syslog.openlog(models.TAG, 0, syslog.LOG_AUTHPRIV)
    syslog.syslog(syslog.LOG_ALERT if is_alert else syslog.LOG_INFO, json.dumps({"event": event, **short}))


def complain(error: object) -> None:
    sys.stderr.write(f"{error}\n")
    sys.stderr.flush()
