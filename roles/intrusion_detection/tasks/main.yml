---
# AIDE: the check is the collection's own code, installed as /usr/local/sbin/gpusec-integrity. The paths to watch go into
# /etc/gpusec/integrity/settings.json, from which it writes aide.conf for the installed AIDE before each check. The baseline
# is made once, in /var/lib/gpusec/integrity.
# Suricata: it gets the account gpusec-suricata, and the feeds go into /etc/gpusec/suricata once `suricata -T` takes them.
# AIDE is set up even if Suricata's package or a feed cannot be had.
- name: Set AIDE and Suricata up, or take them away
  gpusec.hardening.intrusion_detection:
    packages:
      # Debian's recommendations would bring a mail server, and a second, daily AIDE over the whole disk.
      aide: {debian: aide, redhat: aide, debian_recommends: false}
      # From EPEL. The package's own unit is masked first.
      suricata: {debian: suricata, redhat: suricata, debian_recommends: false}
    files:
      - {src: watched.j2}
      - {src: excluded.j2}
      - {src: had-baseline.j2, dest: /etc/gpusec/integrity/had-baseline, mode: "0600"}
      - {src: gpusec-integrity.service.j2, dest: /etc/systemd/system/gpusec-integrity.service}
      - {src: gpusec-integrity.timer.j2, dest: /etc/systemd/system/gpusec-integrity.timer}
      - {src: gpusec-suricata.service.j2, dest: /etc/systemd/system/gpusec-suricata.service}
      - {src: suricata.yaml.j2, dest: /etc/gpusec/suricata/suricata.yaml}
      - {src: addresses.rules.j2}
      - {src: domain.rules.j2}
