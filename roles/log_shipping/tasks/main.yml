---
# The forwarder is an rsyslog of its own. A new configuration is written only once `rsyslogd -N1` takes it.
- name: Set the forwarder up, or remove it
  gpusec.hardening.log_shipping:
    only_if: [log_shipping_host, log_shipping_remove]
    certificate_if: [log_shipping_host]
    packages:
      rsyslog: {debian: rsyslog, redhat: rsyslog}
      # Only the one for log_shipping_protocol.
      relp: {debian: rsyslog-relp, redhat: rsyslog-relp}
      tls: {debian: rsyslog-gnutls, redhat: rsyslog-gnutls}
      openssl: {debian: openssl, redhat: openssl}
    files:
      - {src: gpusec-logs.service.j2, dest: /etc/systemd/system/gpusec-logs.service}
      - {src: rsyslog.conf.j2, dest: /etc/gpusec/logs/rsyslog.conf}
      - {src: tls-versions.j2}
      - {src: api-log.j2}
      - {src: vet-receiver.j2, dest: /etc/gpusec/logs/vet-receiver}
      - {src: bookmark.j2, dest: /etc/gpusec/logs/bookmark, mode: "0755"}
