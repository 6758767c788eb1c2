---
- name: Install the missing program
  gpusec.hardening.package:
    name: ["{{ __intrusion_detection_package }}"]
    # Debian's recommendations would bring a mail server, and a second, daily AIDE over the whole disk.
    install_recommends: "{{ false if __intrusion_detection_host.family == 'debian' else omit }}"
  # A job may have begun while AIDE made its baseline.
  when: >-
    __intrusion_detection_package == __intrusion_detection_applied.install[0]
    or __intrusion_detection_package in __intrusion_detection_installed.install

- name: Set AIDE and Suricata up
  gpusec.hardening.intrusion_detection:
  register: __intrusion_detection_installed
