---
# It adds an empty file to /usr/lib/firmware, has the host's own sshd refuse a login, and opens a port that accepts nobody.
# If the controller dies, a transient unit and a line in /etc/tmpfiles.d take them away.
- name: Make the marked events, see what detects them, and clean up
  gpusec.hardening.gpusec_drill:
  # A host that fails is listed below, and fails the run there. A dry run has no such list.
  ignore_errors: "{{ not ansible_check_mode }}"
  ignore_unreachable: true
  register: __gpusec_drill_done

- name: Sum the drill up # noqa: run-once[task]
  gpusec.hardening.gpusec_drill_report:
    given:
      hosts: "{{ ansible_play_hosts_all }}"
      results: "{{ ansible_play_hosts_all | map('extract', hostvars) | map(attribute='__gpusec_drill_done', default={}) | list }}"
  when: not ansible_check_mode
  run_once: true
