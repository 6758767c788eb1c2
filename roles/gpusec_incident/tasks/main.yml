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

- name: Cordon the node, and freeze the suspect work
  gpusec.hardening.gpusec_incident:
    step: hold
  # The network is still to be cut. It fails below.
  ignore_errors: true
  register: __gpusec_incident_held
  tags: [contain]

# The cut undoes itself unless the login works. What it records is in /var/lib/gpusec/incident.json.
- name: Cut the network, and prove a fresh login
  gpusec.hardening.gpusec_incident:
    step: cut
    packages:
      nftables: {debian: nftables, redhat: nftables}
    files:
      - {src: incident.nft.j2, dest: /etc/gpusec/incident.nft, mode: "0600"}
      - {src: gpusec-incident.service.j2, dest: /etc/systemd/system/gpusec-incident.service}
      - {src: nftables.conf.j2, dest: /etc/systemd/system/nftables.service.d/gpusec-incident.conf}
      # Loaded into the network of each container.
      - src: container.nft.j2
  register: __gpusec_incident_cut
  tags: [contain]

- name: Verify the host, and release it only if it holds
  gpusec.hardening.gpusec_incident:
    step: recover
    files:
      # It is not released while AIDE finds one of these paths altered.
      - src: watched-drivers.j2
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
