"""Where every service that the collection sets up finds the host's certificate."""

from __future__ import annotations

FOLDER = "/etc/gpusec/tls"
CA = f"{FOLDER}/ca.pem"
# A link to one of two folders, so that a key and its certificate change in one step.
CURRENT = f"{FOLDER}/current"
CERTIFICATE_NAME, KEY_NAME = "host.pem", "host.key"
CERTIFICATE = f"{CURRENT}/{CERTIFICATE_NAME}"
KEY = f"{CURRENT}/{KEY_NAME}"
# Its members can read the key.
GROUP = "gpusec-tls"
