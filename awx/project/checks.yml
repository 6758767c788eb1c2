---
- name: Check the job
  hosts: localhost
  gather_facts: false
  tags: [always]
  tasks:
    - name: Require the policy of this commit, an approval of that, and a lasting place for records
      gpusec.hardening.awx_job:
        records: "{{ site_records_dir if site_keeps_records | default(false) else '' }}"
        table: "{{ gpusec_advisories_file | default('') if site_keeps_table | default(false) | bool else '' }}"
        approved: "{{ site_hardens | default(false) and site_needs_approval | default(false) | bool }}"
