---
# It installs /usr/local/sbin/gpusec-model-watch, loads the rules with auditctl, and adds the decoys.
- name: Record who opens the models and meter what leaves, or stop
  gpusec.hardening.model_protection:
    only_if: [model_protection_dirs, model_protection_remove]
    packages:
      auditd: {debian: auditd, redhat: audit}
      nft: {debian: nftables, redhat: nftables}
    files:
      - {src: models.rules.j2, dest: /etc/audit/rules.d/gpusec-models.rules, mode: "0640"}
      - {src: gpusec-model-watch.service, dest: /etc/systemd/system/gpusec-model-watch.service}
      # /usr/local/sbin/gpusec-model-budget loads it. A change is undone unless a fresh login can become root.
      - {src: budget.nft.j2, dest: /etc/gpusec/models/budget.nft, mode: "0600"}
      - {src: gpusec-model-budget.service, dest: /etc/systemd/system/gpusec-model-budget.service}
