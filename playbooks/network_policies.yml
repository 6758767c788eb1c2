---
- name: Render network policies for GPU namespaces
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Render the policies
      ansible.builtin.import_role:
        name: gpusec.hardening.gpusec_kubernetes
        rolespec_validate: false
