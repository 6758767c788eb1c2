---
- name: Install the missing programs
  gpusec.hardening.package:
    name: "{{ __intrusion_detection_applied.install }}"
    update_cache: true
    # Debian's recommendations would bring a mail server, and a second, daily AIDE over the whole disk.
    install_recommends: "{{ false if __intrusion_detection_host.family == 'debian' else omit }}"
  environment:
    # On Ubuntu, needrestart would follow any install by restarting services.
    NEEDRESTART_SUSPEND: "1"

- name: Set AIDE and Suricata up
  gpusec.hardening.detectors:
  register: __intrusion_detection_installed
