---
- name: Validate the stages and the incident's folder
  gpusec.hardening.gpusec_incident:
    step: begin
  tags: [always]

- name: Collect
  gpusec.hardening.gpusec_incident:
    step: collect
  # Command lines and logs pass through it. Its own lines are shown all the same.
  no_log: true
  # A host that cannot be collected from still has to be contained. It fails below.
  ignore_errors: true
  register: __gpusec_incident_collected
  tags: [collect]

- name: Contain
  tags: [contain]
  block:
    - name: Cordon the node, and freeze the suspect work
      gpusec.hardening.gpusec_incident:
        step: hold
      # The network is still to be cut. It fails below.
      ignore_errors: true
      register: __gpusec_incident_held

    - name: Install nftables
      gpusec.hardening.package:
        name: nftables
      when: __gpusec_incident_held.installs_nft | default(false)
      # The next step says that the network is not cut, in the timeline too.
      ignore_errors: true
      register: __gpusec_incident_installed

    - name: Cut the network, and prove a fresh login
      gpusec.hardening.gpusec_incident:
        step: cut
      register: __gpusec_incident_cut

- name: Verify the host, and release it only if it holds
  gpusec.hardening.gpusec_incident:
    step: recover
  when: "'recover' in ansible_run_tags"
  tags: [recover]

- name: Fail a host where something was not done
  ansible.builtin.fail:
    msg: "{{ problems | join(' ') or 'NOT collected, or NOT frozen.' }}"
  when: >-
    problems | length > 0 or __gpusec_incident_collected.failed | default(false)
    or __gpusec_incident_held.failed | default(false)
  vars:
    problems: >-
      {{ __gpusec_incident_collected.problems | default([]) + __gpusec_incident_held.problems | default([])
         + __gpusec_incident_cut.problems | default([]) }}
  tags: [always]
