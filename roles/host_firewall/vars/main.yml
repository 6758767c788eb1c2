---
__host_firewall_policy: "{{ __host_firewall_host.policy }}"
