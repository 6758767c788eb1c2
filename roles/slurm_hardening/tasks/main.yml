---
# The epilog is the collection's own code, installed as /usr/local/sbin/gpusec-slurm-epilog and linked into the folder that
# slurm.conf names. The change to PAM is undone unless a fresh login can become root.
- name: Close Slurm's keys, install the epilog, and admit users only into their jobs
  gpusec.hardening.slurm_hardening:
    packages:
      # Only beside the distribution's own slurmd on Debian and Ubuntu. Any other could bring another release of Slurm along.
      pam_slurm_adopt: {debian: libpam-slurm-adopt, redhat: slurm-pam_slurm, has_service: false}
    files:
      # It goes at the top of /etc/pam.d/sshd, with the next one inside it where the site's rules have pam_systemd.
      - src: adoption.pam.j2
      - src: session.pam.j2
      - {src: job-session.pam.j2, dest: /etc/pam.d/gpusec-job-session, mode: "0600"}
