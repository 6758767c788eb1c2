---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: intrusion_detection
  register: __intrusion_detection_host

- name: Set AIDE and Suricata up, or learn what they lack
  gpusec.hardening.intrusion_detection:
  register: __intrusion_detection_applied

- name: Install and set up each in turn, so that AIDE does not depend on Suricata's package
  ansible.builtin.include_tasks: install.yml
  loop: "{{ __intrusion_detection_applied.install }}"
  loop_control:
    loop_var: __intrusion_detection_package
