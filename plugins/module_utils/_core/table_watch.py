"""Hearing at once that somebody has deleted one of our nftables tables, as `nft flush ruleset` does."""

from __future__ import annotations

import select
import socket
import sys
import time

# Netlink's protocol for netfilter, its group for nftables, and the message that a table was deleted.
NETFILTER, NFTABLES_CHANGES, TABLE_DELETED = 12, 1 << 6, (10 << 8 | 2).to_bytes(2, sys.byteorder)
PAUSE_AFTER_OVERFLOW = 0.2


class TableWatch:
    def __init__(self, table: str) -> None:
        """`table` is a family and a name."""
        self._name = table.split()[1].encode()
        self._changes = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETFILTER)
        self._changes.bind((0, NFTABLES_CHANGES))

    def is_deleted_within(self, seconds: float) -> bool:
        """Also true when messages were lost."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and select.select([self._changes], [], [], left)[0]:
            try:
                said = self._changes.recv(1 << 16)
            except OSError:
                time.sleep(PAUSE_AFTER_OVERFLOW)
                return True
            if TABLE_DELETED in said and self._name in said:
                return True
        return False
