---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: host_firewall
    programs: [nft]
    needs: [host_firewall_admin_networks, host_firewall_remove]
  register: __host_firewall_host
