---
# AWX sends each answer as an extra variable, which overrides the inventory.
question_hosts:
  question_name: Which hosts?
  question_description: A host pattern.
  variable: gpusec_hosts
  type: text
  required: true
  default: all
question_named_hosts:
  question_name: Which hosts?
  question_description: A host pattern. These hosts are changed, so there is no default.
  variable: gpusec_hosts
  type: text
  required: true
question_fail_on:
  question_name: Fail on findings of which severity?
  variable: gpusec_fail_on
  type: multiplechoice
  choices: [never, critical, high, medium, low]
  required: true
  default: high
question_formats:
  question_name: Which formats?
  question_description: Any of html, json, csv, junit and oscal, with commas.
  variable: gpusec_report_formats
  type: text
  required: true
  default: html,json,csv,oscal
# It can only be stricter than the inventory, where a host may have `never`.
question_disruption:
  question_name: Put off every step that can hurt a job?
  question_description: Leave it empty for each host's own gpusec_disruption.
  variable: gpusec_disruption
  type: multiplechoice
  choices: [never]
  required: false
question_as_of:
  question_name: As of which day?
  question_description: today, or a day as YYYY-MM-DD.
  variable: gpusec_report_as_of
  type: text
  required: true
  default: today
question_only:
  question_name: Only which subjects?
  question_description: Such as encryption, mfa, advisories, a CVE or a check, with commas. Leave it empty for all.
  variable: gpusec_report_only
  type: text
  required: false
question_incident:
  question_name: Which incident?
  question_description: Its ticket, such as IR-7. Runs with the same one share a timeline.
  variable: gpusec_incident_id
  type: text
  required: true
question_frozen_work:
  question_name: If frozen work is still there?
  question_description: Thaw it only after a false alarm.
  variable: gpusec_incident_frozen_work
  type: multiplechoice
  choices: [refuse, kill, thaw]
  required: true
  default: refuse
question_note:
  question_name: A line for the record
  question_description: Such as the ticket and the two tenants.
  variable: gpusec_handover_note
  type: text
  required: true
