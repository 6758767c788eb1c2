"""Two frameworks that NIST derives from SP 800-53. A check bears on them through the SP 800-53 controls that it names."""

from __future__ import annotations

CUI, HPC = "800-171", "800-234"
# The requirements of SP 800-171 rev. 3 that a host can bear on, each with its source controls, as NIST's OSCAL catalogue links them.
REQUIREMENTS = {
    "03.01.01": ("Account Management", "AC-2 AC-2(3) AC-2(5) AC-2(13)"),
    "03.01.02": ("Access Enforcement", "AC-3"),
    "03.01.03": ("Information Flow Enforcement", "AC-4"),
    "03.01.05": ("Least Privilege", "AC-6 AC-6(1) AC-6(7) AU-9(4)"),
    "03.01.06": ("Least Privilege - Privileged Accounts", "AC-6(2) AC-6(5)"),
    "03.01.07": ("Least Privilege - Privileged Functions", "AC-6(9) AC-6(10)"),
    "03.01.08": ("Unsuccessful Logon Attempts", "AC-7"),
    "03.01.09": ("System Use Notification", "AC-8"),
    "03.01.10": ("Device Lock", "AC-11 AC-11(1)"),
    "03.01.11": ("Session Termination", "AC-12"),
    "03.01.12": ("Remote Access", "AC-17 AC-17(3) AC-17(4)"),
    "03.03.01": ("Event Logging", "AU-2"),
    "03.03.02": ("Audit Record Content", "AU-3 AU-3(1)"),
    "03.03.03": ("Audit Record Generation", "AU-11 AU-12"),
    "03.03.04": ("Response to Audit Logging Process Failures", "AU-5"),
    "03.03.07": ("Time Stamps", "AU-8"),
    "03.03.08": ("Protection of Audit Information", "AU-9 AU-9(4)"),
    "03.04.01": ("Baseline Configuration", "CM-2"),
    "03.04.02": ("Configuration Settings", "CM-6"),
    "03.04.03": ("Configuration Change Control", "CM-3"),
    "03.04.05": ("Access Restrictions for Change", "CM-5"),
    "03.04.06": ("Least Functionality", "CM-7 CM-7(1)"),
    "03.04.08": ("Authorized Software - Allow by Exception", "CM-7(5)"),
    "03.04.10": ("System Component Inventory", "CM-8 CM-8(1)"),
    "03.05.01": ("User Identification and Authentication", "IA-2 IA-11"),
    "03.05.02": ("Device Identification and Authentication", "IA-3"),
    "03.05.03": ("Multi-Factor Authentication", "IA-2(1) IA-2(2)"),
    "03.05.04": ("Replay-Resistant Authentication", "IA-2(8)"),
    "03.05.05": ("Identifier Management", "IA-4 IA-4(4)"),
    "03.05.07": ("Password Management", "IA-5(1)"),
    "03.05.12": ("Authenticator Management", "IA-5"),
    "03.08.07": ("Media Use", "MP-7"),
    "03.11.02": ("Vulnerability Monitoring and Scanning", "RA-5 RA-5(2)"),
    "03.12.03": ("Continuous Monitoring", "CA-7"),
    "03.13.01": ("Boundary Protection", "SC-7"),
    "03.13.04": ("Information in Shared System Resources", "SC-4"),
    "03.13.06": ("Network Communications - Deny by Default - Allow by Exception", "SC-7(5)"),
    "03.13.08": ("Transmission and Storage Confidentiality", "SC-8 SC-8(1) SC-28 SC-28(1)"),
    "03.13.09": ("Network Disconnect", "SC-10"),
    "03.13.10": ("Cryptographic Key Establishment and Management", "SC-12"),
    "03.13.11": ("Cryptographic Protection", "SC-13"),
    "03.13.15": ("Session Authenticity", "SC-23"),
    "03.14.01": ("Flaw Remediation", "SI-2"),
    "03.14.02": ("Malicious Code Protection", "SI-3"),
    "03.14.03": ("Security Alerts, Advisories, and Directives", "SI-5"),
    "03.14.06": ("System Monitoring", "SI-4 SI-4(4)"),
    "03.16.02": ("Unsupported System Components", "SA-22"),
    "03.16.03": ("External System Services", "SA-9"),
}
# Of SP 800-53B.
MODERATE_BASELINE = """
    AC-1 AC-2 AC-2(1) AC-2(2) AC-2(3) AC-2(4) AC-2(5) AC-2(13) AC-3 AC-4 AC-5 AC-6 AC-6(1) AC-6(2) AC-6(5) AC-6(7)
    AC-6(9) AC-6(10) AC-7 AC-8 AC-11 AC-11(1) AC-12 AC-14 AC-17 AC-17(1) AC-17(2) AC-17(3) AC-17(4) AC-18 AC-18(1)
    AC-18(3) AC-19 AC-19(5) AC-20 AC-20(1) AC-20(2) AC-21 AC-22 AT-1 AT-2 AT-2(2) AT-2(3) AT-3 AT-4 AU-1 AU-2 AU-3
    AU-3(1) AU-4 AU-5 AU-6 AU-6(1) AU-6(3) AU-7 AU-7(1) AU-8 AU-9 AU-9(4) AU-11 AU-12 CA-1 CA-2 CA-2(1) CA-3 CA-5
    CA-6 CA-7 CA-7(1) CA-7(4) CA-9 CM-1 CM-2 CM-2(2) CM-2(3) CM-2(7) CM-3 CM-3(2) CM-3(4) CM-4 CM-4(2) CM-5 CM-6
    CM-7 CM-7(1) CM-7(2) CM-7(5) CM-8 CM-8(1) CM-8(3) CM-9 CM-10 CM-11 CM-12 CM-12(1) CP-1 CP-2 CP-2(1) CP-2(3)
    CP-2(8) CP-3 CP-4 CP-4(1) CP-6 CP-6(1) CP-6(3) CP-7 CP-7(1) CP-7(2) CP-7(3) CP-8 CP-8(1) CP-8(2) CP-9 CP-9(1)
    CP-9(8) CP-10 CP-10(2) IA-1 IA-2 IA-2(1) IA-2(2) IA-2(8) IA-2(12) IA-3 IA-4 IA-4(4) IA-5 IA-5(1) IA-5(2) IA-5(6)
    IA-6 IA-7 IA-8 IA-8(1) IA-8(2) IA-8(4) IA-11 IA-12 IA-12(2) IA-12(3) IA-12(5) IR-1 IR-2 IR-3 IR-3(2) IR-4
    IR-4(1) IR-5 IR-6 IR-6(1) IR-6(3) IR-7 IR-7(1) IR-8 MA-1 MA-2 MA-3 MA-3(1) MA-3(2) MA-3(3) MA-4 MA-5 MA-6 MP-1
    MP-2 MP-3 MP-4 MP-5 MP-6 MP-7 PE-1 PE-2 PE-3 PE-4 PE-5 PE-6 PE-6(1) PE-8 PE-9 PE-10 PE-11 PE-12 PE-13 PE-13(1)
    PE-14 PE-15 PE-16 PE-17 PL-1 PL-2 PL-4 PL-4(1) PL-8 PL-10 PL-11 PS-1 PS-2 PS-3 PS-4 PS-5 PS-6 PS-7 PS-8 PS-9
    RA-1 RA-2 RA-3 RA-3(1) RA-5 RA-5(2) RA-5(5) RA-5(11) RA-7 RA-9 SA-1 SA-2 SA-3 SA-4 SA-4(1) SA-4(2) SA-4(9)
    SA-4(10) SA-5 SA-8 SA-9 SA-9(2) SA-10 SA-11 SA-15 SA-15(3) SA-22 SC-1 SC-2 SC-4 SC-5 SC-7 SC-7(3) SC-7(4)
    SC-7(5) SC-7(7) SC-7(8) SC-8 SC-8(1) SC-10 SC-12 SC-13 SC-15 SC-17 SC-18 SC-20 SC-21 SC-22 SC-23 SC-28 SC-28(1)
    SC-39 SI-1 SI-2 SI-2(2) SI-3 SI-4 SI-4(2) SI-4(4) SI-4(5) SI-5 SI-7 SI-7(1) SI-7(7) SI-8 SI-8(2) SI-10 SI-11
    SI-12 SI-16 SR-1 SR-2 SR-2(1) SR-3 SR-5 SR-6 SR-8 SR-10 SR-11 SR-11(1) SR-11(2) SR-12
"""
OVERLAY = frozenset((*MODERATE_BASELINE.split(), "AC-10"))


def derived_from(identifier: str) -> list[str]:
    """For a control of SP 800-53."""
    requirements = [
        f"{CUI} {name}" for name, (_title, sources) in REQUIREMENTS.items() if identifier in sources.split()
    ]
    return requirements + [f"{HPC} {identifier}"] * (identifier in OVERLAY)
