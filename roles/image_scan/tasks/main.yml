---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: image_scan
    needs: [image_scan_source, image_scan_remove]
  register: __image_scan_host

- name: Install the pinned Trivy, its database and its timer
  gpusec.hardening.image_scan:
  when: __image_scan_host.is_wanted
  register: __image_scan_applied
