"""What a node says of itself goes into every other node's rules, so nothing of it is taken on trust."""

from __future__ import annotations

import ipaddress
import re
from typing import Any

from ....module_utils._areas.cluster_encryption.state import Card
from ....module_utils._core.enforcement import Refused
from ....module_utils._core.ports import LAST_PORT
from ....module_utils._core.text import is_within

MOST_ADDRESSES = 256
LINK_LOCAL = ["fe80::/10"]


def _addresses(given: Any, networks: list[str]) -> list[str]:
    if not isinstance(given, list) or len(given) > MOST_ADDRESSES:
        raise ValueError(f"it must have a list of at most {MOST_ADDRESSES} addresses")
    found = [str(ipaddress.ip_address(str(each).replace("%", "?"))) for each in given]
    if outside := [each for each in found if not is_within(each, networks) or each.startswith("::ffff:")]:
        raise ValueError(f"{outside[0]} is outside {', '.join(networks)}")
    return found


def vetted(given: Any, networks: list[str]) -> Card:
    try:
        public, port, addresses = str(given["public"]), given["port"], _addresses(given["addresses"], networks)
        if not re.fullmatch(r"[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=", public):
            raise ValueError("its public key is malformed")
        if not isinstance(port, int) or isinstance(port, bool) or not 1 <= port <= LAST_PORT or not addresses:
            raise ValueError("it needs a port and an address")
        link_local = _addresses(given["link_local"], LINK_LOCAL)
    except (LookupError, TypeError, ValueError) as error:
        raise Refused(
            f"The host's account of itself was not passed on to the other nodes: {str(error)[:200]}."
        ) from None
    return {"public": public, "port": int(port), "addresses": addresses, "link_local": link_local}
