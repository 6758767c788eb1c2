"""Listeners for the fake host, and real servers on loopback to stand behind them."""

import contextlib
import datetime
import ipaddress
import re
import socket
import ssl
import struct
import threading
import warnings

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.fakes import capture

BLACKWELL = (">Hopper<", ">Blackwell<")


def sockets_of(site, folder="/proc/net"):
    for table in ("tcp", "tcp6", "udp", "udp6"):
        if not site.exists(f"{folder}/{table}"):
            site.put(f"{folder}/{table}", "  sl  local_address rem_address   st\n")


def _hex(address, port):
    packed = ipaddress.ip_address(address).packed
    return "".join(f"{word:08X}" for word in struct.unpack(f"={len(packed) // 4}I", packed)) + f":{port:04X}"


def add_socket(site, address, port, protocol="tcp", peer=None, folder="/proc/net"):
    """Gives its inode."""
    sockets_of(site, folder)
    table = f"{folder}/{protocol}{'6' * (':' in address)}"
    inode = f"{port}{len(site.read(table))}{len(table)}"
    state = "01" if peer else {"tcp": "0A", "udp": "07"}[protocol]
    remote = _hex(*peer or ("::" if ":" in address else "0.0.0.0", 0))
    site.put(table, f"{site.read(table)}0: {_hex(address, port)} {remote} {state} 0:0 00:0 0 0 0 {inode}\n")
    return inode


def listen(site, port, command=(), address="0.0.0.0", protocol="tcp", pid=None, folder="/proc/net", **process):
    """Gives the process's id. PORT in the command stands for the port."""
    pid = pid or 5000 + len(site.names("/proc"))
    if command:
        site.process(pid, command[0].rpartition("/")[2], **process)
        site.put(f"/proc/{pid}/cmdline", "\0".join([*command, ""]).replace("PORT", str(port)))
    inode = add_socket(site, address, port, protocol, folder=folder)
    site.at(f"/proc/{pid}/fd/{inode}").symlink_to(f"socket:[{inode}]")
    return pid


def publish(site, port, inner, command=("httpd",), address="0.0.0.0"):
    """From the well-kept host's container, with the userland proxy off."""
    (container,) = site.answers["/containers/json"]
    ports = [
        {"IP": address, "PublicPort": port, "PrivatePort": inner, "Type": "tcp"},
        {"PrivatePort": 1, "Type": "tcp"},
    ]
    container.update(Names=["/train"], Ports=ports)
    return listen(site, inner, command, folder="/proc/21/net", cgroup=f"/system.slice/docker-{container['Id']}.scope")


def add_gpu(site, *replacements, state="OFF", multi_gpu="None"):
    recorded = capture("h100")["cmd"]
    first = re.search(r"(?s)<gpu id.*</gpu>", recorded["query.xml"])[0]
    xml = recorded["query.xml"].replace(first, first + first.replace(":00:06.0", ":00:07.0"))
    for old, new in replacements:
        xml = xml.replace(old, new)
    mode = f"CC State : {state}\nMulti-GPU Mode : {multi_gpu}\n"
    answers = {"-q -x": xml, "conf-compute -q": recorded["conf-compute-q.txt"] + mode}
    site.tool("nvidia-smi", {**answers, "conf-compute -d": "DevTools Mode: OFF"})


def self_signed(path, days):
    """Write a key and its certificate to one file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    period = (now - datetime.timedelta(400), now + datetime.timedelta(days))
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *period).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))
    return path


class Servers(contextlib.ExitStack):
    """Web servers on loopback that count their connections."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.connections = {}

    def _context(self, versions, days, client_ca):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_ciphers("ALL:@SECLEVEL=0")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            context.minimum_version, context.maximum_version = (ssl.TLSVersion[name] for name in versions)
        context.load_cert_chain(self_signed(self.folder / "server.pem", days))
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def start(
        self, tls=("TLSv1_2", "TLSv1_3"), days=365, client_ca=None, answer=lambda _got: b"HTTP/1.0 200 OK\r\n\r\n"
    ):
        """Gives its port."""
        context = tls and self._context(tls, days, client_ca)
        server = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.callback(server.shutdown, socket.SHUT_RDWR)
        port = server.getsockname()[1]
        self.connections[port] = 0

        def serve():
            with contextlib.suppress(OSError):
                while connection := server.accept()[0]:
                    self.connections[port] += 1
                    with (
                        contextlib.suppress(OSError),
                        connection,
                        context.wrap_socket(connection, True) if context else connection as stream,
                    ):
                        stream.sendall(answer(stream.recv(4096)))

        threading.Thread(target=serve, daemon=True).start()
        return port
