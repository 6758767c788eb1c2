"""The cluster's networks, from its hosts' addresses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ....module_utils._core.networks import joined
from .sighting import Sighting


def cluster_networks(seen: Mapping[str, Sighting]) -> list[str]:
    """A private subnet that several hosts share counts whole. Strangers may have the rest of any other."""
    addresses = Counter(address for each in seen.values() for address in set(each.addresses))
    # One that several hosts have belongs to a bridge, a BMC's link or a service, and not between them.
    own = [address for address, count in addresses.items() if count == 1]
    sizes = Counter(network for each in seen.values() for network in {one.network for one in each.addresses})
    found = [str(each.network if each.network.is_private and sizes[each.network] > 1 else each.ip) for each in own]
    return [*joined(found, 4), *joined(found, 6)]
