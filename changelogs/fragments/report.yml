---
minor_changes:
  - >-
    `report.html` is redesigned. It opens with the verdict, the counts and the command for each top fix. Each view has an
    address, every figure follows the filter, the search covers CVEs, serial numbers, firmware and people, and any set of hosts
    can be copied as `--limit`. It prints one host or control on a few sheets, and works by keyboard, in dark mode and on a phone.
    With scripts blocked it shows only a summary.
  - >-
    `report` with `gpusec_report_since` gives a period's history: each control day by day, the days with no evidence, how long
    each failure lasted, and the waivers and offboardings. It writes `history.json`, and with `csv` also `history.csv` and
    `failures.csv`.
  - >-
    Reports show the evidence for NIST SP 800-171 rev. 3, and for the control set of SP 800-234. In `findings.json` their
    `framework` is `800-171` and `800-234`. The second has the ids of SP 800-53, so select a control by framework and id.
  - >-
    The ranked fixes, `risk.changes` in `findings.json`, hold advice only when nothing else fails, and all that awaits a restart
    is one fix. Each host in that file now has its `groups`.
bugfixes:
  - >-
    `gpusec_report_only` with a CVE looks at a finding's whole list of CVEs, and keeps a host whose bulletin is only partly in
    the table.
  - An `observed` text that is cut at 2,000 characters now says so.
