---
- name: Give the host its certificate
  gpusec.hardening.gpusec_tls:
  register: __gpusec_certificate # noqa: var-naming[no-role-prefix]

- name: Configure the forwarder
  gpusec.hardening.log_shipping: &forwarder
    policy: "{{ __log_shipping_policy }}"
    name: "{{ inventory_hostname }}"
    family: "{{ __log_shipping_host.family }}"
    disruption: "{{ __log_shipping_policy.gpusec_disruption }}"
    busy_ignore: "{{ __log_shipping_policy.gpusec_busy_ignore }}"
  register: __log_shipping_applied

- name: Install rsyslog
  gpusec.hardening.package:
    name: "{{ __log_shipping_applied.install }}"
  when: __log_shipping_applied.install | default([]) | length > 0

- name: Configure the newly installed forwarder
  gpusec.hardening.log_shipping: *forwarder
  when: __log_shipping_applied.install | default([]) | length > 0
  register: __log_shipping_installed
