---
argument_specs:
  main:
    short_description: Close the parts of the kernel that jobs do not need
    description:
      - >-
        Blocks kernel modules that any user can have loaded and that GPU hosts do not need, sets the sysctls that cost GPU work
        nothing, and keeps core dumps from other users. It needs no reboot. [The kernel](../../docs/kernel.md) lists each module and setting.
      - >-
        A module that is in use is left alone, and so is a sysctl that one of the site's own files sets. The summary names them, and
        the audit goes on failing them. In a container the role changes nothing.
    options:
      kernel_hardening_block_modules:
        type: bool
        description: >-
          Block the modules. Cost: IPsec, Open vSwitch, SCTP or IPv6 tunnels that are set up later fail until `harden` has run again with
          their programs installed, or with their modules allowed.
      kernel_hardening_allowed_modules:
        type: list
        elements: str
        description: Modules that the host needs. They are not blocked, and the audit accepts them.
      kernel_hardening_extra_modules:
        type: list
        elements: str
        description: Further modules to block, as when an advisory names one. One that is loaded counts as in use.
      kernel_hardening_set_sysctls:
        type: bool
        description: >-
          Set the sysctls. A stricter value stays. Cost: `dmesg` needs sudo, and only root loads BPF programs.
      kernel_hardening_skipped_sysctls:
        type: list
        elements: str
        description: Those to leave to the site. The audit does not judge them.
      kernel_hardening_protect_core_dumps:
        type: bool
        description: >-
          Keep each core dump to its owner and root. Cost: apport and ABRT collect no more crashes, and a dump goes into the job's own folder
          if its `ulimit -c` allows one.
      kernel_hardening_discard_core_dumps:
        type: bool
        description: >-
          Let no process leave a core dump at all. Cost: nobody can debug a crash from one.
