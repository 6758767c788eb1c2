---
ansible_user: ansible
ansible_pipelining: true

gpusec_profile: standard
gpusec_data_class: internal
gpusec_report_formats: [html, json, junit]

# The site's own files, from where ansible-playbook is run.
gpusec_tls_ca_file: pki/root.pem
gpusec_tls_issuer_file: pki/gpu-hosts.pem
log_shipping_host: logs.lab.example

host_firewall_admin_networks: [10.40.0.0/28]
host_firewall_cluster_networks: [10.41.0.0/16]
# Home folders are there, and without them no admin could log in to a contained host.
gpusec_incident_storage: [nfs1.lab.example]

gpusec_waivers:
  - check: platform.iommu
    hosts: [nvidia]
    reason: With it on, all-reduce across GPUs is too slow. The machine room is locked, and no virtual machine runs here.
    approver: head of research computing
    expires: "2027-09-30"
