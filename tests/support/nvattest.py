"""A stand-in for nvattest. Its result has the form that NVIDIA's source gives; no real one was at hand."""

import json

CHAIN = {"x-nvidia-cert-status": "valid", "x-nvidia-cert-ocsp-status": "good"}
OF_A_RIM = ("fetched", "signature-verified", "version-match", "measurements-available")
OF_THE_REPORT = ("parsed", "nonce-match", "signature-verified", "cert-chain-fwid-match")


def good_claims(kind="gpu", ueid="1"):
    """NONCE stands for the one that the verifier is given."""
    rims = ("driver-rim", "vbios-rim") if kind == "gpu" else ("bios-rim",)
    own = {
        "arch-check": True,
        **{f"attestation-report-{name}": True for name in OF_THE_REPORT},
        **{f"{rim}-{name}": True for rim in rims for name in OF_A_RIM},
        **{f"{name}-cert-chain": CHAIN for name in ("attestation-report", *rims)},
        **({"vbios-index-no-conflict": True, "driver-version": "580.178.04"} if kind == "gpu" else {}),
    }
    common = {"eat_nonce": "NONCE", "measres": "success", "secboot": True, "dbgstat": "disabled", "ueid": ueid}
    return {**common, **{f"x-nvidia-{kind}-{name}": value for name, value in own.items()}}


def result(claims, code=0):
    return json.dumps(
        {"result_code": code, "result_message": "A message", "claims": claims, "detached_eat": [["JWT", "PLANTED"]]},
        indent=4,
    )


def nvattest(host, gpu, nvswitch=""):
    # The fifth argument is the device, and the ninth the nonce.
    cases = [
        f"{device}) printf '%s\\n' '{text.replace('NONCE', chr(39) + '$9' + chr(39))}';;"
        for device, text in {"gpu": gpu, "nvswitch": nvswitch}.items()
    ]
    log = f'echo "$* KEY=$NV_ATTESTATION_SERVICE_KEY" >> {host.bin}/nvattest.calls'
    host.script("nvattest", f"{log}\ncase $5 in {' '.join(cases)} esac")
