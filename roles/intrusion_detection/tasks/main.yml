---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: intrusion_detection
  register: __intrusion_detection_host

- name: Set AIDE and Suricata up, or learn what they lack
  gpusec.hardening.detectors:
  register: __intrusion_detection_applied

- name: Install them, and set them up
  ansible.builtin.include_tasks: install.yml
  when: __intrusion_detection_applied.install | length > 0
