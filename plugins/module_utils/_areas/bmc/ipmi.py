"""The BMC's network channels, asked in band. Raw answers are read, since ipmitool's tables leave entries out."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._core.host import Host, Unreadable, attempt
from .evidence import Channel

# A network function, a command and its data.
Request = tuple[int, ...]
CHANNEL_ACCESS, CHANNEL_INFO, USER_ACCESS, USER_NAME, CIPHER_SUITES = ((6, n) for n in (0x41, 0x42, 0x44, 0x46, 0x54))
LAN_SETTING, AUTHENTICATION, SUITE_IDS, SUITE_LEVELS = (0x0C, 2), 2, 23, 24
CHANNELS, ETHERNET, STORED, ACTIVE = range(1, 12), 4, 0x40, 0x80
LEVELS = ("callback", "user", "operator", "administrator", "OEM")
# The completion codes by which BMCs say that there is no such channel, account or setting.
NO_SUCH = (0x80, 0x82, 0xC9, 0xCB, 0xCC)
NOT_IMPLEMENTED = 0xC1
IS_DISABLED, MAY_SEND, NO_ACCESS = 0x80, 0x10, (0, 15)
# A standard record for suite 0, in the list that a channel offers to its clients.
SUITE_ZERO = b"\xc0\x00"


class Answers:
    """From one run of ipmitool, since each start costs several requests."""

    def __init__(self, host: Host, device: int, requests: Sequence[Request]) -> None:
        script = "".join(f"echo @\nraw {' '.join(map(str, each))}\n" for each in requests)
        done = host.run(["ipmitool", "-d", str(device), "exec", "/dev/stdin"], stdin=script)
        replies, errors = done.stdout.split("@")[1:], re.findall(r"Unable to send RAW.*", done.stderr)
        if len(replies) != len(requests) or len(errors) != sum(not each.strip() for each in replies):
            raise Unreadable(f"ipmitool cannot ask the BMC: {done.complaint}")
        codes = (int(found[1], 16) if (found := re.search(r"rsp=0x(\w+)", each)) else -1 for each in errors)
        self._answers: dict[Request, bytes | int] = {
            request: bytes.fromhex(reply) or next(codes) for request, reply in zip(requests, replies)
        }

    def optional(self, *request: int) -> bytes:
        """Empty for what the BMC does not have. A BMC that is busy, or restricts the host, has not said that."""
        answer = self._answers[request]
        if isinstance(answer, int) and answer not in NO_SUCH:
            why = f"completion code {answer:#x}" if answer > 0 else "no answer"
            raise Unreadable(f"the BMC gives {why} for the request {bytes(request).hex(' ')}")
        return b"" if isinstance(answer, int) else answer

    def required(self, least: int, *request: int) -> bytes:
        if len(answer := self.optional(*request)) < least:
            raise Unreadable(f"the BMC does not answer the request {bytes(request).hex(' ')}")
        return answer

    def is_implemented(self, *request: int) -> bool:
        return self._answers[request] != NOT_IMPLEMENTED


def _setting(channel: int, parameter: int) -> Request:
    return (*LAN_SETTING, channel, parameter, 0, 0)


def _offers(channel: int) -> list[Request]:
    return [(*CIPHER_SUITES, channel, 0, 0x80 + page) for page in range(6)]


def _takes_cipher_zero(said: Answers, channel: int) -> bool:
    """The table of levels goes by a suite's place in the list of ids. A suite that is offered and not listed has no limit."""
    ids = said.optional(*_setting(channel, SUITE_IDS))[2:18]
    if 0 in ids:
        place = ids.index(0)
        return bool(said.required(10, *_setting(channel, SUITE_LEVELS))[2 + place // 2] >> 4 * (place % 2) & 15)
    first, *further = _offers(channel)
    # IPMI 1.5 has no cipher suites.
    if not ids and not said.is_implemented(*first):
        return False
    return SUITE_ZERO in b"".join([said.required(2, *first)[1:], *(said.optional(*each)[1:] for each in further)])


def _open_levels(said: Answers, channel: int) -> list[str]:
    # A BMC that has dropped IPMI 1.5 may lack the setting.
    return [level for level, types in zip(LEVELS, said.optional(*_setting(channel, AUTHENTICATION))[1:]) if types & 1]


def _nameless(host: Host, device: int, said: Answers, channel: int) -> list[int]:
    users = range(1, (said.required(4, *USER_ACCESS, channel, 1)[0] & 0x3F) + 1)
    rights = Answers(host, device, [(*USER_ACCESS, channel, user) for user in users])
    access = {user: rights.optional(*USER_ACCESS, channel, user) for user in users}
    able = [
        user
        for user, its in access.items()
        if its and not its[1] & IS_DISABLED and its[3] & MAY_SEND and its[3] & 15 not in NO_ACCESS
    ]
    names = Answers(host, device, [(*USER_NAME, user) for user in able])
    return [user for user in able if names.optional(*USER_NAME, user).strip(b"\0\xff") in (b"", b"anonymous")]


def _channel(host: Host, device: int, number: int) -> Channel:
    settings = [_setting(number, each) for each in (AUTHENTICATION, SUITE_IDS, SUITE_LEVELS)]
    said = Answers(host, device, [*settings, *_offers(number), (*USER_ACCESS, number, 1)])
    return {
        "number": number,
        "takes_cipher_zero": attempt(_takes_cipher_zero, said, number),
        "open_levels": attempt(_open_levels, said, number),
        "nameless": attempt(_nameless, host, device, said, number),
    }


def open_channels(host: Host, device: int) -> list[Channel]:
    kinds = Answers(host, device, [(*CHANNEL_INFO, each) for each in CHANNELS])
    media = {each: kinds.optional(*CHANNEL_INFO, each)[1:2] for each in CHANNELS}
    if not any(media.values()):
        raise Unreadable("the BMC describes none of its channels")
    networked = [each for each, medium in media.items() if medium and medium[0] & 0x7F == ETHERNET]
    access = Answers(host, device, [(*CHANNEL_ACCESS, each, when) for each in networked for when in (STORED, ACTIVE)])
    return [
        _channel(host, device, each)
        for each in networked
        if any(access.required(2, *CHANNEL_ACCESS, each, when)[0] & 7 for when in (STORED, ACTIVE))
    ]
