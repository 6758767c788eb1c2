VARIABLES = {}
ACCESS = ("6 65 1 64", "6 65 1 128")
SUITES, LEVELS, AUTHENTICATION = (f"12 2 1 {parameter} 0 0" for parameter in (23, 24, 2))
NAMELESS, OFFERED = "6 68 1 1", "6 84 1 0 128"
# A BMC with IPMI on, and otherwise well kept. Suite 0 is second in its list.
ANSWERS = {
    "6 66 1": "01 04 01 81 f2 1b 00 00 00",
    **dict.fromkeys(ACCESS, "02 04"),
    AUTHENTICATION: "11 04 04 04 04 00",
    SUITES: "11 00 03 00 11",
    LEVELS: "11 00 04 04 00 00 00 00 00 00",
    OFFERED: "01 c0 03 01 41 81",
    NAMELESS: "02 81 01 14",
    "6 68 1 2": "02 41 01 14",
    "6 70 2": "6f 70 73" + " 00" * 13,
}
ANSWERING = """
while read -r verb request; do
    [ "$verb" = echo ] && echo "@ " && continue
    case "$request" in %s *) false;; esac || echo "Unable to send RAW command (cmd=0x0 rsp=${code:-0xcc}): No" >&2
    code=
done
"""


def bmc(site, changes=None):
    """A number in place of an answer is a completion code."""
    answers = {**ANSWERS, **(changes or {})}
    cases = [
        f"'{request}') {f'code={said:#x}; false' if isinstance(said, int) else f'echo {said}'};;"
        for request, said in answers.items()
    ]
    site.script("ipmitool", ANSWERING % " ".join(cases))


def add(site):
    site.put("/dev/ipmi0", mode=0o600)
    bmc(site, dict.fromkeys(ACCESS, "00 04"))


def usb_link(site):
    site.mkdir("/sys/class/net/usb0/device")
    site.at("/sys/class/net/usb0/device/driver").symlink_to("../../../bus/usb/drivers/cdc_ether")


def offered(site, kind):
    site.put("/sys/firmware/dmi/tables/DMI", bytes([kind, 4, 0, 0, 0, 0]))


OF_IPMI = ("bmc.cipher_zero", "bmc.anonymous", "bmc.ipmi_over_lan")
CASES = [
    *[(check, "unknown", lambda s: (s.bin / "ipmitool").unlink()) for check in OF_IPMI],
    *[(check, "unknown", lambda s: s.script("ipmitool", "echo Could not open >&2; exit 1")) for check in OF_IPMI],
    *[(check, "unknown", lambda s: bmc(s, {"6 66 2": 0xC0, **dict.fromkeys(ACCESS, "00 04")})) for check in OF_IPMI],
    *[(check, "unknown", lambda s: bmc(s, {"6 66 1": 0xCC})) for check in OF_IPMI],
    *[(check, "unknown", lambda s: (s.delete("/dev/ipmi0"), offered(s, 38))) for check in OF_IPMI],
    *[(check, "not_applicable", lambda s: s.delete("/dev/ipmi0")) for check in (*OF_IPMI, "bmc.device_access")],
    ("bmc.ipmi_over_lan", "fail", bmc),
    *[("bmc.ipmi_over_lan", "fail", lambda s, off=off: bmc(s, {off: "00 04"})) for off in ACCESS],
    ("bmc.cipher_zero", "pass", bmc),
    ("bmc.cipher_zero", "fail", lambda s: bmc(s, {LEVELS: "11 00 40 00 00 00 00 00 00 00"})),
    ("bmc.cipher_zero", "pass", lambda s: bmc(s, {SUITES: "11 00 03"})),
    ("bmc.cipher_zero", "fail", lambda s: bmc(s, {SUITES: "11 00 03", OFFERED: "01 c0 00 00 40 80"})),
    ("bmc.cipher_zero", "pass", lambda s: bmc(s, {SUITES: 0x80, OFFERED: 0xC1})),
    ("bmc.cipher_zero", "unknown", lambda s: bmc(s, {LEVELS: 0xD4})),
    ("bmc.anonymous", "pass", bmc),
    ("bmc.anonymous", "fail", lambda s: bmc(s, {NAMELESS: "02 41 01 12"})),
    ("bmc.anonymous", "pass", lambda s: bmc(s, {NAMELESS: "02 41 01 1f"})),
    ("bmc.anonymous", "fail", lambda s: bmc(s, {AUTHENTICATION: "11 04 04 04 05 00"})),
    ("bmc.anonymous", "unknown", lambda s: bmc(s, {"6 68 1 2": 0xD4})),
    ("bmc.host_interface", "fail", usb_link),
    ("bmc.host_interface", "fail", lambda s: offered(s, 42)),
    ("bmc.host_interface", "unknown", lambda s: s.spoil("/sys/firmware/dmi/tables/DMI")),
    ("bmc.device_access", "fail", lambda s: s.put("/dev/ipmi0", mode=0o666)),
    ("bmc.device_access", "unknown", lambda s: s.spoil("/dev/ipmi0")),
]
