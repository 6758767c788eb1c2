---
- name: Remove a person or a lost token
  hosts: "{{ lookup('gpusec.hardening.hosts', gpusec_hosts | default('all')) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Revoke the access, prove a fresh login, and end the logins
      gpusec.hardening.offboard:
        person: "{{ gpusec_offboard_person | default('') }}"
        key: "{{ gpusec_offboard_key | default('') }}"
        uid: "{{ gpusec_offboard_uid | default('') }}"
        owner: "{{ gpusec_offboard_owner | default('') }}"
        undo: "{{ gpusec_offboard_undo | default(false) }}"
      # Every host that was missed is listed below, and fails the run there.
      ignore_errors: true
      ignore_unreachable: true
      register: __gpusec_offboarded

    - name: Record the offboarding # noqa: run-once[task]
      gpusec.hardening.offboard_record:
        given:
          person: "{{ gpusec_offboard_person | default('') }}"
          key: "{{ gpusec_offboard_key | default('') }}"
          undo: "{{ gpusec_offboard_undo | default(false) }}"
          results: "{{ dict(ansible_play_hosts_all | zip(results)) }}"
      run_once: true
      when: results | selectattr('is_known', 'defined') | list | length > 0
      # The hosts that were missed matter more, so they are listed first.
      ignore_errors: true
      register: __gpusec_offboard_record
      vars:
        results: "{{ ansible_play_hosts_all | map('extract', hostvars, '__gpusec_offboarded') | list }}"

    - name: List the hosts that were missed # noqa: run-once[task]
      ansible.builtin.assert:
        that: missed | length == 0 and known | length > 0
        success_msg: Done on all {{ ansible_play_hosts_all | length }} hosts.
        fail_msg: >-
          {% if missed %}Not done on {{ missed | length }} of {{ ansible_play_hosts_all | length }} hosts. Fix the
          causes above, and run again with --limit {{ missed | join(',') }}
          {% else %}No host knows that account or key. It is now refused everywhere all the same; check the spelling.
          If the directory is down, run this again when it is back. If it has dropped the account, add -e gpusec_offboard_uid=UID.
          For a token that is used only with certificates, add -e gpusec_offboard_owner=NAME to end its logins.
          {% endif %}
      run_once: true
      vars:
        results: "{{ ansible_play_hosts_all | map('extract', hostvars, '__gpusec_offboarded') | list }}"
        outcomes: "{{ dict(ansible_play_hosts_all | zip(results)) | dict2items }}"
        done: "{{ outcomes | selectattr('value.is_known', 'defined') | rejectattr('value', 'failed') | list }}"
        missed: "{{ ansible_play_hosts_all | reject('in', done | map(attribute='key') | list) | list }}"
        known: "{{ done | selectattr('value.is_known') | list }}"

    - name: Fail for a record that was not stored # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "Every host is done, but not the record: {{ __gpusec_offboard_record.msg }}"
      run_once: true
      when: __gpusec_offboard_record is failed
