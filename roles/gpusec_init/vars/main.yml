---
__gpusec_init_files:
  - {src: hosts.yml.j2, dest: hosts.yml, about: the drivers that run now}
  - {src: settings.yml.j2, dest: group_vars/all/settings.yml, about: the profile and the scheduler}
  - {src: network.yml.j2, dest: group_vars/all/network.yml, about: "the cluster's networks; the firewall is commented out"}
  - {src: roster.yml.j2, dest: group_vars/all/roster.yml, about: "who logs in now, commented out"}
  - {src: secrets.yml.j2, dest: group_vars/all/secrets.yml, about: "what needs a key or a CA, commented out"}
