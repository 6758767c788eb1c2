from support.fakes import NVIDIA_DEVICE, capture
from support.nvattest import good_claims, nvattest, result

VARIABLES = {"gpusec_confidential_role": "guest", "gpusec_attestation": "local"}
GUEST = "/sys/class/misc/sev-guest"
ASSET_TAG = "/sys/class/dmi/id/chassis_asset_tag"
RECORDED = capture("h100")["cmd"]


def state(cc="ON", multi="None", cpu="AMD SEV-SNP", ready="Ready", devtools="DevTools Mode: OFF"):
    rows = {"CC State": cc, "Multi-GPU Mode": multi, "CPU CC Capabilities": cpu, "CC GPUs Ready State": ready}
    query = "".join(f"    {name:27}: {value}\n" for name, value in rows.items())
    answers = {"-q -x": RECORDED["query.xml"], "conf-compute -q": query, "conf-compute -d": devtools}
    return lambda s: s.tool("nvidia-smi", answers)


def add(site):
    site.mkdir(GUEST)
    state()(site)
    nvattest(site, result([good_claims()]))


def claiming(code=0, **changes):
    claims = {**good_claims(), **{name.replace("__", "x-nvidia-gpu-"): value for name, value in changes.items()}}
    return lambda s: nvattest(s, result([claims], code))


def protected_pcie(switches):
    return lambda s: (state("OFF", "Protected PCIe")(s), nvattest(s, result([good_claims()]), switches))


def ordinary(site):
    site.policy.update(gpusec_confidential_role="", gpusec_attestation="")
    site.smi()
    site.delete(GUEST)


def hypervisor(parameter, value):
    return lambda s: (
        s.policy.update(gpusec_confidential_role="host", gpusec_attestation=""),
        s.put(f"/sys/module/{parameter}", value),
    )


def azure(cpu="None", detected=None):
    def change(site):
        site.delete(GUEST)
        site.put(ASSET_TAG, "7783-7084-3265-9085-8269-3286-77\n")
        state(cpu=cpu)(site)
        if detected:
            site.tool("systemd-detect-virt", {"--cvm": detected})

    return change


def container(environment):
    return lambda s: (s.put("/.dockerenv"), s.put("/proc/1/environ", environment))


def unconfidential(flags, detected=None):
    def change(site):
        site.delete(GUEST)
        site.put("/proc/cpuinfo", flags)
        state(cpu="None")(site)
        if detected:
            site.tool("systemd-detect-virt", {"--vm": detected})

    return change


def second_gpu(site):
    for name in ("vendor", "class", "uevent"):
        site.put(f"{NVIDIA_DEVICE[:-1]}1/{name}", site.read(f"{NVIDIA_DEVICE}/{name}"))
    nvattest(site, result([good_claims(), good_claims()]))


CASES = [
    ("confidential.cpu", "fail", lambda s: (s.delete(GUEST), s.put("/proc/cpuinfo", "flags : fpu sev_snp\n"))),
    ("confidential.cpu", "pass", lambda s: (s.delete(GUEST), s.put("/proc/cpuinfo", "flags : fpu tdx_guest\n"))),
    ("confidential.cpu", "unknown", azure()),
    ("confidential.cpu", "pass", azure("AMD SEV-SNP(vTOM Mode)")),
    ("confidential.cpu", "pass", hypervisor("kvm_intel/parameters/tdx", "Y\n")),
    ("confidential.cpu", "fail", hypervisor("kvm_amd/parameters/sev_snp", "N\n")),
    ("confidential.gpu_mode", "fail", lambda s: s.smi()),
    ("confidential.gpu_mode", "fail", state("OFF", "Protected PCIe", devtools="DevTools Mode: ON")),
    ("confidential.gpu_mode", "unknown", state(devtools="")),
    ("confidential.gpu_mode", "not_applicable", ordinary),
    ("confidential.gpu_ready", "fail", state(ready="Not Ready")),
    ("confidential.gpu_ready", "unknown", state(ready="N/A")),
    ("confidential.multi_gpu", "fail", protected_pcie("")),
    ("confidential.multi_gpu", "pass", state(multi="NVLE")),
    ("confidential.multi_gpu", "unknown", state(multi="A new one")),
    ("confidential.attestation", "fail", claiming(eat_nonce="ab" * 32)),
    ("confidential.attestation", "fail", claiming(**{"__driver-version": "550.90.07"})),
    ("confidential.attestation", "fail", second_gpu),
    ("confidential.attestation", "unknown", lambda s: (s.bin / "nvattest").unlink()),
    ("confidential.attestation", "unknown", lambda s: s.policy.update(gpusec_attestation="")),
    ("confidential.attestation", "unknown", protected_pcie("")),
    ("confidential.attestation", "pass", protected_pcie(result([good_claims("switch")]))),
    ("confidential.attestation", "fail", protected_pcie(result([{**good_claims("switch"), "measres": "fail"}]))),
    ("confidential.attestation", "not_applicable", ordinary),
    ("confidential.provider", "unknown", unconfidential("flags : fpu hypervisor\n")),
    ("confidential.provider", "not_applicable", unconfidential("flags : fpu\n")),
    ("confidential.provider", "unknown", unconfidential("Features : fp\n", "amazon\n")),
    ("confidential.provider", "unknown", lambda s: s.put("/proc/1/environ", "KUBERNETES_SERVICE_HOST=10.96.0.1\0")),
    ("confidential.provider", "pass", azure(detected="sev-snp\n")),
    ("confidential.provider", "fail", azure(detected="none\n")),
    ("confidential.provider", "fail", container("A=1\0RUNPOD_POD_ID=abc\0")),
    ("confidential.provider", "unknown", container("RUNPOD_API_KEY=abc\0")),
]
