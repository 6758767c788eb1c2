---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: host_firewall
    programs: [nft]
    needs: [host_firewall_admin_networks, host_firewall_remove]
  register: __host_firewall_host

- name: Ask whether nftables can be installed without hurting a job
  gpusec.hardening.package_gate:
    role: host_firewall
    step: install nftables and turn the firewall on
    checks: >-
      {{ ['firewall.in_force', 'firewall.at_boot']
         + (['firewall.outbound'] if __host_firewall_policy.host_firewall_limit_outbound else []) }}
    disruption: "{{ __host_firewall_policy.gpusec_disruption }}"
    busy_ignore: "{{ __host_firewall_policy.gpusec_busy_ignore }}"
  when:
    - __host_firewall_host.is_wanted
    - "'nft' not in __host_firewall_host.programs"
    - __host_firewall_policy.host_firewall_cluster_networks | length > 0
    - not __host_firewall_policy.host_firewall_remove
  register: __host_firewall_gate

# Neither family enables the package's own service, which would flush every table.
- name: Install nftables
  gpusec.hardening.package:
    name: nftables
  when: __host_firewall_gate.go | default(false)

- name: Load the rules, and prove a fresh login
  gpusec.hardening.host_firewall:
  when:
    - __host_firewall_host.is_wanted
    - __host_firewall_gate.go | default(true) or ansible_check_mode
  register: __host_firewall_applied
