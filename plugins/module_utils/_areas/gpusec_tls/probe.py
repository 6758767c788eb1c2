"""The host's own certificate."""

from __future__ import annotations

import time
from typing import Any

from ..._core.access.accounts import find
from ..._core.host import Host, attempt
from ..._core.observe import Probes
from ..._core.permissions import READ, Permissions
from ..._core.processes import is_person
from ..._core.tls import paths, pem
from .evidence import HostCertificate


def _key_users(host: Host) -> list[str]:
    permissions = Permissions(host)
    readers = [
        name
        for name, how in permissions.users(paths.KEY, READ).items()
        if how != f"in group {paths.GROUP}" or ((account := find(host, name)) and is_person(account.uid))
    ]
    return sorted({*readers, *permissions.writers(paths.KEY), *permissions.writers(paths.CA)})


def host_certificate(host: Host, policy: dict[str, Any]) -> HostCertificate | None:
    authorities = host.read(paths.CA)
    if authorities is None:
        return None
    # Loading OpenSSL takes longer than most probes do.
    from ..._core.tls.handshake import Unusable, try_out

    try:
        found = try_out(host, paths.CURRENT, authorities)
    except Unusable as error:
        return {"fault": str(error)}
    key = host.stat(paths.KEY)
    return {
        "fault": None,
        "trusts_the_site": policy["ca_digest"] and policy["ca_digest"] == pem.digest(authorities),
        "names": found.names[:20],
        "life": found.ends - found.starts,
        "left": found.ends - time.time(),
        "key_is_open": bool(key and key.st_mode & 0o027),
        "key_users": attempt(_key_users, host),
    }


PROBES: Probes = {"host_certificate": host_certificate}
