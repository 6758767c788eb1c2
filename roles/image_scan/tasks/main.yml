---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: image_scan
    needs: [image_scan_source, image_scan_remove]
  register: __image_scan_host

# With no source it contacts no host.
- name: Install the pinned Trivy, its database and its timer
  gpusec.hardening.image_scanner:
  register: __image_scan_applied
