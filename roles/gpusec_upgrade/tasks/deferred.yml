---
- name: Refuse a roster that would lock Ansible or every admin out
  gpusec.hardening.access_preflight:
  when: __gpusec_upgrade_roles | intersect(['gpu_access', 'ssh_mfa']) | length > 0

- name: Run each role that has deferred a step
  ansible.builtin.include_role:
    name: gpusec.hardening.{{ __gpusec_upgrade_role }}
    rolespec_validate: false
  loop: "{{ __gpusec_upgrade_roles }}"
  loop_control:
    loop_var: __gpusec_upgrade_role
