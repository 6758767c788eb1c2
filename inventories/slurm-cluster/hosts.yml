---
# A Slurm cluster whose users come from LDAP, through SSSD. docs/slurm.md follows it.
all:
  children:
    login:
      hosts:
        login1:
    compute:
      hosts:
        gpu[1:2]:
