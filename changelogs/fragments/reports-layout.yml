---
minor_changes:
  - >-
    `gpusec_site_checks` adds a site's own checks of a file, a sysctl or a command to every audit and report. In
    `findings.json` their threat is `site policy`, and their ids may hold a hyphen.
