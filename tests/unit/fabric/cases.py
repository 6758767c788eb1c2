import os

from support.listeners import listen

VARIABLES = {}
PCI, RDMA = "/sys/bus/pci/devices", "/sys/class/infiniband"
CARD = "0000:3b:00.0"
PORT = f"{RDMA}/ibp59s0/ports/1"
OPTIONS, PARTITIONS = "/etc/rdma/opensm.conf", "/etc/rdma/partitions.conf"
IMEX, FABRIC_MANAGER = "/etc/nvidia-imex/config.cfg", "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
CHANNEL = "/dev/nvidia-caps-imex-channels/channel0"
M_KEY = "0x5eed5eed5eed5eed"
KEYS = f"m_key {M_KEY}\nm_key_protection_level 2\nsm_key 0x5eed5eed5eed0001\nsa_key 0x5eed5eed5eed0002\n"
RESTRICTED = {"level": "RESTRICTED", **{f"disable_{each}": "TRUE" for each in ("rshim", "tracer", "port_owner")}}


def function(site, address, device="0xa2dc", kind="0x020700", vendor="0x15b3"):
    for name, value in {"vendor": vendor, "device": device, "class": kind}.items():
        site.put(f"{PCI}/{address}/{name}", f"{value}\n")


def adapter(site, name, address, layer="InfiniBand", key="0xffff", state="4: ACTIVE", **pci):
    function(site, address, **pci)
    port = {"link_layer": layer, "state": state, "lid": "0x5", "sm_lid": "0x1", "pkeys/0": "0x8001", "pkeys/10": key}
    for file, value in port.items():
        site.put(f"{RDMA}/{name}/ports/1/{file}", f"{value}\n")
    site.at(f"{RDMA}/{name}/device").symlink_to(site.at(f"{PCI}/{address}"))


def firmware(site, attributes):
    site.tool("mstflint", {f"-d {CARD} q": f"FW Version:            32.43.1014\nSecurity Attributes:   {attributes}\n"})


def rights(site, **changes):
    lines = "".join(f"{name:30}: {value}\n" for name, value in {**RESTRICTED, **changes}.items())
    site.tool("mstprivhost", {f"-d {CARD} q": f"Host configurations\n-------------------\n{lines}"})


def opensm(site, *arguments, **process):
    site.process(700, "opensm", arguments=arguments, **process)
    site.put("/proc/700/exe", f"\x7fELF\0usage: see '{OPTIONS}'\0{OPTIONS}\0{PARTITIONS}\0", 0o755)


def options(site, lines):
    site.put(OPTIONS, KEYS + lines, 0o600)


def daemon(site, name, *arguments, port=50000, address="0.0.0.0"):
    return listen(site, port, [name, *arguments], address=address)


def add(site):
    # Armed and not active, since the well-kept host has no RDMA traffic.
    adapter(site, "ibp59s0", CARD, key="0x7fff", state="3: ARMED")
    function(site, "0000:3b:00.1", kind="0x020000")
    site.put("/dev/infiniband/umad0", mode=0o600)
    site.put("/dev/infiniband/uverbs0", mode=0o666)
    firmware(site, "secure-fw")
    rights(site)
    opensm(site)
    options(site, "")
    site.put(PARTITIONS, "Default=0x7fff : ALL, SELF=full;\nred=1 : 0x11=full, 0x12=full;\n")
    site.put(IMEX, "IMEX_ENABLE_AUTH_ENCRYPTION=1\nIMEX_CMD_BIND_INTERFACE_IP=127.0.0.1\nIMEX_SERVER_KEY=PLANTED\n")
    site.put("/etc/nvidia-imex/nodes_config.cfg", "10.0.0.1\n")
    site.put(FABRIC_MANAGER, "FM_CMD_BIND_INTERFACE=127.0.0.1\n")


def bridge_to_nvlink(site):
    adapter(site, "mlx5_9", "0000:05:00.2")
    site.put(f"{PCI}/0000:05:00.0/vpd", b"\x82\x10\0VA\x0bSMDL=SW_MNG")


def started_earlier(site):
    site.daemons_started = 1000


def in_a_container(site):
    opensm(site, "-F", "/ufm/opensm.conf", cgroup=f"/system.slice/docker-{'d' * 64}.scope")
    site.put("/proc/700/root/ufm/opensm.conf", KEYS)


def channel_of_two(site):
    site.put(CHANNEL, mode=0o600)
    site.allow(CHANNEL, users=[(os.getuid() + 4000, 6), (os.getuid() + 4001, 6)])


CASES = [
    ("fabric.partitions", "fail", lambda s: s.put(f"{PORT}/pkeys/10", "0xffff\n")),
    ("fabric.partitions", "fail", lambda s: adapter(s, "mlx5_9", "0000:05:00.2")),
    ("fabric.partitions", "pass", bridge_to_nvlink),
    ("fabric.partitions", "pass", lambda s: adapter(s, "mlx5_9", "0000:05:00.0", layer="Ethernet")),
    ("fabric.partitions", "pass", lambda s: adapter(s, "mlx5_9", "0000:05:00.0", state="1: DOWN")),
    ("fabric.partitions", "pass", lambda s: (s.put(f"{PORT}/pkeys/10", "0xffff\n"), s.put(f"{PORT}/lid", "0x1\n"))),
    ("fabric.partitions", "unknown", lambda s: s.put(f"{PORT}/state", "2: INIT\n")),
    ("fabric.partitions", "unknown", lambda s: s.spoil(f"{PORT}/pkeys/10")),
    ("fabric.partitions", "unknown", lambda s: s.delete(RDMA)),
    ("fabric.partitions", "not_applicable", lambda s: (s.delete(RDMA), s.delete(f"{PCI}/{CARD}"))),
    ("fabric.management_devices", "fail", lambda s: s.put("/dev/infiniband/umad1", mode=0o666)),
    ("fabric.management_devices", "fail", lambda s: s.put("/dev/infiniband/issm0", mode=0o604)),
    ("fabric.management_devices", "fail", lambda s: s.allow("/dev/infiniband/umad0", users=[(4000, 2)])),
    ("fabric.management_devices", "unknown", lambda s: s.spoil("/dev/infiniband")),
    ("fabric.management_devices", "not_applicable", lambda s: s.delete("/dev/infiniband")),
    ("fabric.manager_keys", "fail", lambda s: s.delete(OPTIONS)),
    *[
        ("fabric.manager_keys", "fail", lambda s, line=line: options(s, line))
        for line in ("m_key 0", "sm_key 1", "sa_key 0x1234", "m_key_protection_level 1")
    ],
    ("fabric.manager_keys", "pass", lambda s: options(s, "# m_key 0\nsm_key one\n")),
    ("fabric.manager_keys", "fail", lambda s: s.put(OPTIONS, KEYS, 0o644)),
    ("fabric.manager_keys", "fail", lambda s: s.put("/var/cache/opensm/guid2mkey", M_KEY)),
    ("fabric.manager_keys", "fail", lambda s: opensm(s, "--smkey", "PLANTED")),
    ("fabric.manager_keys", "fail", lambda s: opensm(s, "--config=/etc/other.conf")),
    ("fabric.manager_keys", "unknown", lambda s: options(s, "m_key 0\nm_key_per_port TRUE\n")),
    ("fabric.manager_keys", "unknown", lambda s: s.spoil(OPTIONS)),
    ("fabric.manager_keys", "unknown", lambda s: s.put("/proc/700/exe", "another program")),
    ("fabric.manager_keys", "unknown", started_earlier),
    ("fabric.manager_keys", "unknown", in_a_container),
    ("fabric.manager_keys", "not_applicable", lambda s: opensm(s, uid=1000)),
    ("fabric.manager_partitions", "fail", lambda s: s.delete(PARTITIONS)),
    ("fabric.manager_partitions", "fail", lambda s: s.edit(PARTITIONS, "\n", "\r\n")),
    ("fabric.manager_partitions", "fail", lambda s: s.edit(PARTITIONS, "0x11", "ALL_CAS")),
    ("fabric.manager_partitions", "fail", lambda s: options(s, "part_enforce in")),
    ("fabric.manager_partitions", "fail", lambda s: options(s, "partition_config_file /etc/other")),
    ("fabric.manager_partitions", "fail", lambda s: opensm(s, "-P/etc/other")),
    ("fabric.manager_partitions", "fail", lambda s: opensm(s, "-N")),
    ("fabric.manager_partitions", "unknown", lambda s: s.edit(PARTITIONS, ";", "\n;")),
    ("fabric.manager_partitions", "unknown", lambda s: s.spoil(PARTITIONS)),
    ("fabric.manager_partitions", "unknown", started_earlier),
    *[
        ("fabric.adapter_firmware", "fail", lambda s, said=said: firmware(s, said))
        for said in ("N/A", "signed-fw", "secure-fw, debug", "secure-fw, dev")
    ],
    ("fabric.adapter_firmware", "pass", lambda s: firmware(s, "secure-fw, cs-token")),
    ("fabric.adapter_firmware", "unknown", lambda s: (s.bin / "mstflint").unlink()),
    ("fabric.adapter_firmware", "unknown", lambda s: s.script("mstflint", "echo Usage")),
    ("fabric.adapter_firmware", "unknown", lambda s: adapter(s, "efa_0", "0000:05:00.0", vendor="0x1d0f")),
    ("fabric.adapter_firmware", "unknown", lambda s: adapter(s, "mlx5_9", "0000:05:00.0", device="0x101e")),
    ("fabric.dpu_access", "fail", lambda s: rights(s, level="PRIVILEGED")),
    ("fabric.dpu_access", "fail", lambda s: rights(s, disable_rshim="FALSE")),
    ("fabric.dpu_access", "fail", lambda s: s.mkdir("/dev/rshim0")),
    ("fabric.dpu_access", "unknown", lambda s: s.script("mstprivhost", "echo -E- Unknown device; exit 1")),
    ("fabric.dpu_access", "not_applicable", lambda s: function(s, CARD, device="0x1021")),
    ("nvidia.imex", "fail", lambda s: s.edit("/proc/driver/nvidia/params", "ImexChannel0: 0", "ImexChannel0: 1")),
    ("nvidia.imex", "fail", lambda s: s.put(CHANNEL, mode=0o666)),
    ("nvidia.imex", "fail", channel_of_two),
    ("nvidia.imex", "pass", lambda s: (s.put(CHANNEL, mode=0o600), s.allow(CHANNEL, users=[(4000, 6)]))),
    ("nvidia.imex", "fail", lambda s: s.edit(IMEX, "IMEX_ENABLE", "#IMEX_ENABLE")),
    ("nvidia.imex", "fail", lambda s: s.edit(IMEX, "127.0.0.1", "")),
    ("nvidia.imex", "pass", lambda s: s.edit(IMEX, "127.0.0.1", "\r\nIMEX_CMD_ENABLED=0\r")),
    ("nvidia.imex", "pass", lambda s: daemon(s, "nvidia-imex")),
    ("nvidia.imex", "fail", lambda s: daemon(s, "nvidia-imex", port=50005)),
    ("nvidia.imex", "fail", lambda s: (s.put("/etc/other.cfg"), daemon(s, "nvidia-imex", "-c", "/etc/other.cfg"))),
    ("nvidia.imex", "unknown", lambda s: (daemon(s, "nvidia-imex"), started_earlier(s))),
    ("nvidia.imex", "unknown", lambda s: s.spoil(IMEX)),
    ("nvidia.imex", "not_applicable", lambda s: s.delete("/etc/nvidia-imex/nodes_config.cfg")),
    ("nvidia.fabric_manager", "fail", lambda s: s.edit(FABRIC_MANAGER, "127.0.0.1", "0.0.0.0")),
    ("nvidia.fabric_manager", "pass", lambda s: s.edit(FABRIC_MANAGER, "127.0.0.1", "::\nFM_CMD_UNIX_SOCKET_PATH=/s")),
    ("nvidia.fabric_manager", "fail", lambda s: daemon(s, "nv-fabricmanager", port=6666)),
    ("nvidia.fabric_manager", "pass", lambda s: daemon(s, "nv-fabricmanager", port=6666, address="127.0.0.1")),
    ("nvidia.fabric_manager", "unknown", lambda s: s.spoil(FABRIC_MANAGER)),
    ("nvidia.fabric_manager", "not_applicable", lambda s: s.delete(FABRIC_MANAGER)),
]
