---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: log_shipping
    needs: [log_shipping_host, log_shipping_remove]
  register: __log_shipping_host

- name: Set the forwarder up, or remove it
  ansible.builtin.include_tasks: apply.yml
  when: __log_shipping_host.is_wanted
