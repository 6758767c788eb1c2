---
# Trivy goes into /usr/local/lib/gpusec/image-scan if its archive has a pinned digest, and its databases into /var/cache/gpusec/images.
# The scan is the collection's own code, installed as /usr/local/sbin/gpusec-image-scan. Its settings are /etc/gpusec/image-scan.json.
- name: Install the pinned Trivy, its database and its timer, or remove them
  gpusec.hardening.image_scan:
    only_if: [image_scan_source, image_scan_remove]
    files:
      - {src: gpusec-image-scan.service.j2, dest: /etc/systemd/system/gpusec-image-scan.service}
      - {src: gpusec-image-scan.timer.j2, dest: /etc/systemd/system/gpusec-image-scan.timer}
      # The end of the service, on a host whose images are encrypted while /var/cache is not.
      - {src: encrypted-workplace.j2}
