---
- name: Refresh the table of advisories
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the feeds into the table
      gpusec.hardening.refresh_advisories:
        csaf_dir: "{{ gpu_firmware_csaf_dir | default('') }}"
        table: "{{ gpusec_advisories_file | default('') }}"
