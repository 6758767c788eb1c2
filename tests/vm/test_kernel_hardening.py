"""A user asks a real kernel for each module, before and after `harden`, and then does real work. The tests run in this order."""

import pytest
from support.flavours import PATIENCE
from support.nodes import Node, changed, said

from lab import hosts, machine

ONLY_KERNEL = "--tags=kernel_hardening"
PYTHON = "python3 -c 'from socket import *; {}'"
OWN_NETWORK = "unshare --user --map-root-user --net"
ESP = "ip xfrm state add src {} dst {} proto esp spi 1 enc cipher_null ''"
# How someone with no privilege has the kernel load each.
ASKING = {
    "algif_aead": PYTHON.format('socket(AF_ALG, SOCK_SEQPACKET).bind(("aead", "gcm(aes)"))'),
    "sctp": PYTHON.format("socket(AF_INET, SOCK_STREAM, IPPROTO_SCTP)"),
    "rxrpc": PYTHON.format("socket(33, SOCK_DGRAM, AF_INET)"),
    "can": PYTHON.format("socket(AF_CAN, SOCK_RAW, CAN_RAW)"),
    "appletalk": PYTHON.format("socket(AF_APPLETALK, SOCK_DGRAM)"),
    "esp4": f"{OWN_NETWORK} {ESP.format('192.0.2.1', '192.0.2.2')}",
    "esp6": f"{OWN_NETWORK} {ESP.format('2001:db8::1', '2001:db8::2')}",
    "ip6_tunnel": f"{OWN_NETWORK} ip link add name mine type ip6tnl",
}
# These are asked for by a module that depends on them.
INDIRECTLY = [f"{OWN_NETWORK} ip link add name mine type ip6gre", "ss --sctp"]
RANKS = """from mpi4py import MPI
world = MPI.COMM_WORLD
block = bytearray(b"x" * (1 << 20) * (world.rank == 0) or 1 << 20)
world.Bcast(block)
total = world.reduce(block.count(b"x"))
if world.rank == 0:
    print(total)
"""
CRASH = "cd /tmp && rm -f core* && ulimit -c unlimited && sh -c 'kill -SEGV $$'"


def as_user(node, command, user="ann"):
    return node.host.run("runuser --login %s --command %s", user, f"PATH=$PATH:/usr/sbin; {command}")


def loaded(node):
    return set(node.sh("cut -d' ' -f1 /proc/modules").split())


def ask_for_all(node):
    as_user(node, "; ".join([*ASKING.values(), *INDIRECTLY]))


@pytest.fixture(scope="module")
def node():
    started = hosts.start("kernel", "vm", "debian13", addon="kernel", kernel_options=machine.QUICK_BOOT)
    node = Node(started, **PATIENCE)
    node.sh("useradd --create-home --shell /bin/bash ann && useradd --create-home bea")
    yield node
    node.lab.remove()


def test_a_user_can_have_each_module_loaded_and_the_audit_fails(node):
    assert not loaded(node) & ASKING.keys()
    node.sh("sysctl kernel.dmesg_restrict=0 && install -D -m 644 /etc/hostname /var/crash/core.1")
    ask_for_all(node)
    assert loaded(node) >= ASKING.keys()
    assert as_user(node, "dmesg && cat /var/crash/core.1").succeeded
    found = node.audit()
    names = ("modules", "sysctls", "core_dumps", "cpu_mitigations")
    assert [found[f"kernel.{name}"] for name in names] == ["fail"] * 4


def test_what_is_in_use_is_left_alone_and_the_rest_is_unloaded(node):
    node.sh("ip link add name ours type ip6tnl local 2001:db8::1 remote 2001:db8::2")
    done = node.run("harden", ONLY_KERNEL)
    assert "block ip6_tunnel" in said(done)
    assert node.can("ip link show ours")
    assert not loaded(node) & {"algif_aead", "appletalk"}
    found = done.findings(node.name)
    assert (found["kernel.modules"]["status"], "ip6_tunnel" in found["kernel.modules"]["observed"]) == ("fail", True)
    assert (found["kernel.sysctls"]["status"], found["kernel.core_dumps"]["status"]) == ("pass", "pass")
    assert as_user(node, "dmesg").failed
    assert as_user(node, "cat /var/crash/core.1").failed


def test_after_a_reboot_the_sysctls_hold_and_no_user_can_have_a_module_loaded(node):
    node.lab.reboot()
    # The machine boots with `norandmaps`.
    assert node.sh("sysctl -n kernel.randomize_va_space") == "2"
    found = node.run("harden", ONLY_KERNEL).statuses(node.name)
    assert (found["kernel.modules"], found["kernel.sysctls"]) == ("pass", "pass")
    ask_for_all(node)
    assert not loaded(node) & ASKING.keys()


def test_docker_still_runs_with_its_network(node):
    assert node.container("httpd -f -p 80 -h /bin", "--detach --publish 127.0.0.1:8080:80").succeeded
    node.wait_until("busybox wget -q -O /dev/null http://127.0.0.1:8080/busybox", 120)


def test_a_rootless_container_still_runs(node):
    image = "tar -C /tmp/image -c . | podman import --quiet - localhost/busybox >/dev/null"
    done = as_user(node, f"{image} && podman run --rm --network=none localhost/busybox /bin/busybox id -u")
    assert done.stdout.strip() == "0", done.stderr


@pytest.mark.parametrize("transport", ["sm", "tcp"])
def test_an_mpi_job_still_runs(node, transport):
    node.write("/srv/ranks.py", RANKS)
    options = f"--oversubscribe -n 2 --mca pml ob1 --mca btl self,{transport} --mca mpi_yield_when_idle 1"
    done = as_user(node, f"mpirun {options} python3 /srv/ranks.py")
    assert done.stdout.strip() == str(2 << 20), done.stderr


def test_a_dump_is_its_owners_alone_or_is_discarded(node):
    as_user(node, CRASH)
    assert (as_user(node, "cat /tmp/core* | wc -c").stdout != "0\n", as_user(node, "cat /tmp/core*", "bea").rc) == (
        True,
        1,
    )
    node.variables.update(kernel_hardening_discard_core_dumps=True, kernel_hardening_allowed_modules=["sctp"])
    assert node.run("harden", ONLY_KERNEL).statuses(node.name)["kernel.core_dumps"] == "pass"
    as_user(node, CRASH)
    assert not node.can("ls /tmp/core*")


def test_an_allowed_module_loads_again_and_nothing_is_left_to_change(node):
    assert as_user(node, ASKING["sctp"]).succeeded
    assert changed(node.run("harden", ONLY_KERNEL)) == 0
