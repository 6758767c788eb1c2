---
- name: Refuse to write records that would vanish with the job
  hosts: localhost
  gather_facts: false
  tags: [always]
  tasks:
    - name: Look for the mounted folder
      ansible.builtin.assert:
        that: site_records_dir is directory
        fail_msg: "{{ site_records_dir }} is not in this job. Mount lasting storage there, or correct site_records_dir."
        quiet: true
