---
- name: Take roles off hosts
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  # The nodes of a mesh must hear of each other's leaving.
  strategy: linear
  vars:
    __gpusec_undo:
      roles: "{{ gpusec_undo | default('') }}"
      accept_shut_out: "{{ gpusec_undo_accept_shut_out | default(false) }}"
  tasks:
    - name: Find the roles, and refuse what would shut anyone out
      gpusec.hardening.undo:
        step: plan
        given: "{{ __gpusec_undo }}"
      register: __gpusec_undo_plan

    # Included, so that the condition is asked once, before any node has left.
    - name: Leave the mesh, together with its other nodes
      when: __gpusec_undo_plan.has_mesh and __gpusec_undo_plan.peers is subset(ansible_play_hosts)
      ansible.builtin.include_role: {name: gpusec.hardening.cluster_encryption, rolespec_validate: false}
      vars:
        __gpusec_overrides: {cluster_encryption_remove: true}

    - name: Undo the roles
      gpusec.hardening.undo:
        given: "{{ __gpusec_undo | combine({'hosts': ansible_play_hosts if __gpusec_undo_plan.peers else []}) }}"
        files:
          # Only while a change of MIG mode awaits a reboot.
          - {src: gpusec-cdi.service.j2, dest: /etc/systemd/system/gpusec-cdi.service}
      register: __gpusec_undone

    - name: Fail a host on which a role could not be undone
      ansible.builtin.fail:
        msg: "Failed: {{ __gpusec_undone.failures | join(', ') }}. The summary below gives the cause."
      when: __gpusec_undone.failures | length > 0
