---
title: gpusec.hardening
changes_file: changelog.yaml
changes_format: combined
changelog_nice_yaml: true
keep_fragments: false
notesdir: fragments
prelude_section_name: release_summary
prelude_section_title: Release summary
trivial_section_name: trivial
# After `antsibull-changelog release`, run `make docs`, which writes this page again.
output:
  - {file: CHANGELOG.md, format: md}
sections:
  - [breaking_changes, "Breaking changes, with their upgrade steps"]
  - [major_changes, Major changes]
  - [minor_changes, Minor changes]
  - [deprecated_features, Deprecated features]
  - [removed_features, Removed features]
  - [security_fixes, Security fixes]
  - [bugfixes, Bugfixes]
  - [known_issues, Known issues]
# The fragments say what is new, so the plugins need not be loaded.
is_other_project: true
