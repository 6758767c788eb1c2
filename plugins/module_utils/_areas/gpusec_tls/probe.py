"""The host's own certificate."""

from __future__ import annotations

import time
from typing import Any

from ..._core.host import Host
from ..._core.observe import Probes
from ..._core.tls import paths, pem
from .evidence import HostCertificate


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
    }


PROBES: Probes = {"host_certificate": host_certificate}
