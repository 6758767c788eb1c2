---
- name: Validate the policy and survey the host
  gpusec.hardening.survey:
    role: luks
    needs: [luks_volumes]
    programs: "{{ __luks_programs | map(attribute='program') | list }}"
  register: __luks_host

- name: Ask whether packages can be installed without hurting a job
  gpusec.hardening.package_gate:
    role: luks
    step: "install {{ __luks_missing | join(', ') }} and set up the volumes"
    checks: [luks.volumes_open, luks.protected_paths, luks.key_slots, luks.recovery, luks.key_age]
    disruption: "{{ __luks_policy.gpusec_disruption }}"
    busy_ignore: "{{ __luks_policy.gpusec_busy_ignore }}"
  when:
    - __luks_host.is_wanted
    - __luks_missing | length > 0
  register: __luks_gate

- name: Install what the volumes need
  gpusec.hardening.package:
    name: "{{ __luks_missing }}"
    # Debian's recommendations would bring cryptsetup-initramfs, which rebuilds the initramfs.
    install_recommends: "{{ false if __luks_host.family == 'debian' else omit }}"
  when: __luks_gate.go | default(false)

- name: Vet, make, escrow and open the volumes
  gpusec.hardening.luks:
    operation: apply
  when:
    - __luks_host.is_wanted
    - __luks_gate.go | default(true)
  register: __luks_applied
