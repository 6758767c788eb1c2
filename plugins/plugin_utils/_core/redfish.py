"""A client for a BMC's Redfish service. It runs on the controller, so the password never reaches a GPU host."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import os
import secrets
import ssl
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from ...module_utils._core.enforcement import Refused
from .certificates import authorities
from .errors import Invalid

MAX_ANSWER_BYTES = 4 * 1024 * 1024
SOCKET_SECONDS = 300
CONNECT_SECONDS = 30
PAUSE_SECONDS = 5
LONGEST_PAUSE_SECONDS = 60
# For reading when no flash is under way: a BMC that is down should not hold a run up for long.
READ_PATIENCE_SECONDS = 30
BUSY = (409, 429, 503)
BUSY_MESSAGES = ("UpdateInProgress", "ResourceInUse", "ServiceTemporarilyUnavailable")


class NoAnswer(Refused):
    """The request may or may not have arrived."""


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: dict[str, Any]

    @property
    def details(self) -> list[dict[str, Any]]:
        error = self.body.get("error")
        found = (
            error.get("@Message.ExtendedInfo") or [{"Message": error.get("message")}] if isinstance(error, dict) else []
        )
        # What is wrong with one property is told beside that property's name.
        beside = [
            each for key, value in self.body.items() if key.endswith("@Message.ExtendedInfo") for each in objects(value)
        ]
        return objects(found) + beside

    @property
    def complaint(self) -> str:
        return f"status {self.status}" + "".join(f": {text}" for text in messages(self.details)[:3])

    @property
    def is_busy(self) -> bool:
        """NVIDIA's BMC says so with status 400."""
        return self.status in BUSY or any(message_name(each) in BUSY_MESSAGES for each in self.details)

    def rejects(self, parameter: str) -> bool:
        return self.status == http.client.BAD_REQUEST and any(
            message_name(each).startswith(("Property", "ActionParameter")) and parameter in json.dumps(each)
            for each in self.details
        )


def objects(found: Any) -> list[dict[str, Any]]:
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def message_name(message: Mapping[str, Any]) -> str:
    """Without its registry and version."""
    return str(message.get("MessageId")).rpartition(".")[2]


def messages(found: Any) -> list[str]:
    return [" ".join(str(each["Message"]).split())[:300] for each in objects(found) if each.get("Message")]


def _multipart(boundary: str, parameters: Mapping[str, Any], path: str) -> tuple[int, Iterator[bytes]]:
    head = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="UpdateParameters"\r\n'
        f"Content-Type: application/json\r\n\r\n{json.dumps(parameters)}\r\n"
        f'--{boundary}\r\nContent-Disposition: form-data; name="UpdateFile"; filename="{quote(os.path.basename(path))}"\r\n'
        "Content-Type: application/octet-stream\r\n\r\n"
    ).encode()
    tail = f"\r\n--{boundary}--\r\n".encode()

    def pieces() -> Iterator[bytes]:
        yield head
        with open(path, "rb") as file:
            yield from iter(lambda: file.read(1 << 16), b"")
        yield tail

    return len(head) + os.path.getsize(path) + len(tail), pieces()


class Bmc:
    """It always verifies TLS, uses no proxy, follows no redirect, and goes to no other address than `url`."""

    def __init__(self, url: str, username: str, password: str, ca_file: str = "", variable: str = "redfish") -> None:
        # Where the policy has these settings, for messages.
        self.variable = variable
        self.url = urlsplit(url)
        self.name = f"the BMC {self.url.netloc}"
        self._credentials = base64.b64encode(f"{username}:{password}".encode()).decode()
        try:
            self._tls = ssl.create_default_context(
                cadata=authorities(ca_file, f"{variable}.ca_file") if ca_file else None
            )
        except Invalid as error:
            raise Refused(str(error)) from None

    def _path(self, link: object) -> str:
        """Only a link's path is used, since a BMC may know itself by another name."""
        try:
            target = urlsplit(str(link))
        except ValueError:
            target = None
        if not target or not target.path.startswith("/"):
            raise Refused(f"{self.name} gave the malformed link {str(link)[:120]!r}.")
        return quote(target.path + f"?{target.query}" * bool(target.query), safe="/%?=&$:@+,;")

    def request(self, link: object, body: Iterable[bytes] | None = None, **headers: str) -> Answer:
        path = self._path(link)
        headers.update(Authorization=f"Basic {self._credentials}", Accept="application/json")
        connection = http.client.HTTPSConnection(
            self.url.hostname or "", self.url.port or 443, timeout=CONNECT_SECONDS, context=self._tls
        )
        try:
            connection.connect()
            connection.sock.settimeout(SOCKET_SECONDS if body else CONNECT_SECONDS)
            # A BMC that is busy may answer and hang up before the whole bundle is sent.
            with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                connection.request("POST" if body else "GET", path, body, headers)
            response = http.client.HTTPResponse(connection.sock)
            with contextlib.closing(response):
                response.begin()
                content = response.read(MAX_ANSWER_BYTES + 1)
        except ssl.SSLCertVerificationError as error:
            raise Refused(
                f"the certificate of {self.name} is not trusted: {error.verify_message}. "
                f"Give the BMC a certificate for that name, and set {self.variable}.ca_file to its issuer."
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise NoAnswer(
                f"{self.name} did not answer for {path}: {str(error)[:200] or type(error).__name__}"
            ) from None
        finally:
            connection.close()
        # Never tried again, since a BMC locks an account after a few failures.
        if response.status in (401, 403):
            raise Refused(
                f"{self.name} refused the account (status {response.status}). Check its password and its role."
            )
        if len(content) > MAX_ANSWER_BYTES:
            raise Refused(f"{self.name} sent more than {MAX_ANSWER_BYTES >> 20} MiB for {path}.")
        try:
            parsed = json.loads(content)
        except (ValueError, RecursionError):
            parsed = None
        named = {name.lower(): value for name, value in response.getheaders()}
        return Answer(response.status, named, parsed if isinstance(parsed, dict) else {})

    @staticmethod
    def pause(answer: Answer | None, deadline: float) -> bool:
        """Wait as long as the BMC asks. False once the deadline has passed."""
        left = deadline - time.monotonic()
        asked = answer.headers.get("retry-after", "") if answer else ""
        seconds = max(int(asked), 1) if asked.isdecimal() and len(asked) < 9 else PAUSE_SECONDS
        if left > 0:
            time.sleep(min(seconds, LONGEST_PAUSE_SECONDS, left))
        return left > 0

    def patiently(self, link: object, deadline: float) -> Answer:
        """Read, through a BMC's busy spells and restarts. Raises NoAnswer at the deadline."""
        while True:
            try:
                answer: Answer | None = self.request(link)
            except NoAnswer as error:
                answer, trouble = None, str(error)
            if answer:
                is_down = answer.status in (502, 504) or (answer.status == 500 and "TaskState" not in answer.body)
                if not (answer.is_busy or is_down) or "TaskState" in answer.body:
                    return answer
                trouble = f"{self.name} answered {self._path(link)} with {answer.complaint}"
            if not self.pause(answer, deadline):
                raise NoAnswer(trouble)

    def read(self, link: object) -> Answer:
        return self.patiently(link, time.monotonic() + READ_PATIENCE_SECONDS)

    def get(self, link: object, may_be_absent: bool = False) -> dict[str, Any]:
        answer = self.read(link)
        if may_be_absent and answer.status == http.client.NOT_FOUND:
            return {}
        if answer.status != http.client.OK or not answer.body:
            raise Refused(f"{self.name} answered {self._path(link)} with {answer.complaint}, and no Redfish resource.")
        return answer.body

    def members(self, link: object) -> list[str]:
        """The links of a collection's members, over all its pages."""
        found: list[str] = []
        pages: list[object] = []
        while link and link not in pages and len(pages) < 100:
            pages.append(link)
            page = self.get(link)
            found += [str(each.get("@odata.id")) for each in page.get("Members") or () if isinstance(each, dict)]
            link = page.get("Members@odata.nextLink")
        return found

    def upload(self, link: object, parameters: Mapping[str, Any], path: str) -> Answer:
        boundary = secrets.token_hex(16)
        length, body = _multipart(boundary, parameters, path)
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}", "Content-Length": str(length)}
        return self.request(link, body, **headers)
