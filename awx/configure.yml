---
# Needs the awx.awx collection, and CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN in the environment.
- name: Define the gpusec jobs in AWX
  hosts: localhost
  gather_facts: false
  vars_files: [surveys.yml]
  tasks:
    - name: Require the site's settings
      ansible.builtin.assert:
        that: missing | length == 0
        fail_msg: Pass a copy of awx/site.yml with -e @FILE. It lacks {{ missing | join(', ') }}.
        quiet: true
      vars:
        missing: "{{ lookup('file', 'site.yml') | from_yaml | difference(query('varnames', '^site_')) }}"

    - name: Define the execution environment
      awx.awx.execution_environment:
        name: gpusec
        organization: "{{ site_organization }}"
        image: "{{ site_image }}"
        pull: missing

    # `gpusec incident` has a copy of its own, so that it waits for no update, and for no git server.
    - name: Define the projects
      awx.awx.project:
        name: "{{ item }}"
        organization: "{{ site_organization }}"
        scm_type: git
        scm_url: "{{ site_project_url }}"
        credential: "{{ site_project_credential or omit }}"
        scm_update_on_launch: "{{ item == 'gpusec' }}"
        scm_update_cache_timeout: 0
        default_environment: gpusec
      loop: [gpusec, gpusec response]
      register: projects

    # A job takes only the hosts' names from these. AWX never drops a variable of the group `all` by itself.
    - name: Define the inventories
      awx.awx.inventory:
        name: "{{ item }}"
        organization: "{{ site_organization }}"
        variables: {}
      loop: [gpusec, gpusec response]

    - name: Take the hosts from the project
      awx.awx.inventory_source:
        name: gpusec
        organization: "{{ site_organization }}"
        inventory: gpusec
        source: scm
        source_project: gpusec
        source_path: "{{ site_inventory_path }}"
        # This leaves group_vars and host_vars unread: an update has no password for Vault.
        source_vars: {ANSIBLE_VARS_ENABLED: gpusec.hardening.awx_project}
        execution_environment: gpusec
        overwrite: true
        overwrite_vars: true
        update_on_launch: true
        update_cache_timeout: 0

    - name: Define the kind of credential that signs and sends bundles
      awx.awx.credential_type:
        name: gpusec evidence
        kind: cloud
        inputs:
          fields:
            # For this format AWX restores the last line break, which ssh-keygen needs.
            - {id: signing_key, label: Signing key, type: string, format: ssh_private_key, secret: true, multiline: true}
            - {id: signers, label: Allowed signers, type: string, multiline: true}
            - {id: token, label: Bearer token, type: string, secret: true}
          required: [signing_key, signers]
        injectors:
          file:
            template.key: !unsafe "{{ signing_key }}"
            template.signers: !unsafe "{{ signers }}"
          extra_vars:
            gpusec_bundle_signing_key: !unsafe "{{ tower.filename.key }}"
            gpusec_bundle_signers: !unsafe "{{ tower.filename.signers }}"
            gpusec_bundle_token: !unsafe "{{ token }}"

    - name: Store the signing key
      awx.awx.credential:
        name: gpusec evidence
        organization: "{{ site_organization }}"
        credential_type: gpusec evidence
        inputs:
          signing_key: "{{ lookup('file', site_signing_key_file | expanduser) }}"
          signers: |
            {% for key in [lookup('file', site_signing_key_file | expanduser ~ '.pub')] + site_earlier_signers %}
            awx {{ key }}
            {% endfor %}
          token: "{{ site_bundle_token }}"

    - name: Let an incident cordon Kubernetes nodes
      when: site_kubeconfig_file is defined
      block:
        - name: Define the kind of credential that holds a kubeconfig
          awx.awx.credential_type:
            name: gpusec kubeconfig
            kind: cloud
            inputs:
              fields: [{id: kubeconfig, label: Kubeconfig, type: string, secret: true, multiline: true}]
              required: [kubeconfig]
            injectors:
              file: {template.kubeconfig: !unsafe "{{ kubeconfig }}"}
              extra_vars: {gpusec_upgrade_kubeconfig: !unsafe "{{ tower.filename.kubeconfig }}"}

        - name: Store the kubeconfig
          awx.awx.credential:
            name: gpusec kubeconfig
            organization: "{{ site_organization }}"
            credential_type: gpusec kubeconfig
            inputs:
              kubeconfig: "{{ lookup('file', site_kubeconfig_file | expanduser) | string }}"

    - name: Define the job templates
      awx.awx.job_template:
        name: gpusec {{ item.name }}
        description: "{{ item.description }}"
        organization: "{{ site_organization }}"
        project: "{{ 'gpusec response' if is_urgent else 'gpusec' }}"
        inventory: "{{ 'gpusec response' if is_urgent else 'gpusec' }}"
        allow_simultaneous: "{{ is_urgent }}"
        instance_groups: "{{ site_incident_instance_groups | default(omit) if is_urgent else omit }}"
        playbook: "{{ item.playbook | default(item.name) }}.yml"
        job_tags: "{{ item.tags | default('') }}"
        extra_vars:
          site_records_dir: "{{ site_records_dir }}"
          site_inventory_path: "{{ site_inventory_path }}"
          site_every_host: "{{ is_urgent }}"
          site_is_sliced: "{{ item.slices | default(1) | int > 1 }}"
          # A daily job must drain no node, whatever the inventory says.
          gpusec_drain: "{{ false if item.name == 'renew' else omit }}"
        execution_environment: gpusec
        credentials: "{{ site_credentials + ['gpusec evidence'] + (['gpusec kubeconfig'] if needs_cluster else []) }}"
        forks: "{{ site_forks }}"
        job_slice_count: "{{ item.slices | default(1) }}"
        ask_job_type_on_launch: "{{ item.name in ['harden', 'incident', 'handover'] }}"
        survey_enabled: "{{ 'questions' in item }}"
        survey_spec: "{{ {'name': '', 'description': '', 'spec': item.questions} if 'questions' in item else omit }}"
      vars:
        is_urgent: "{{ item.name == 'incident' }}"
        needs_cluster: "{{ site_kubeconfig_file is defined and item.name in ['incident', 'recover', 'handover'] }}"
      loop:
        - name: audit
          description: Changes nothing on the hosts, and keeps a signed bundle of evidence.
          slices: "{{ site_slices }}"
          questions: ["{{ question_hosts }}", "{{ question_fail_on }}", "{{ question_formats }}"]
        - name: advisories
          description: Refreshes the table of advisories from the feeds that the inventory names.
        - name: report
          description: Merges the kept bundles and judges them again.
          questions: ["{{ question_as_of }}", "{{ question_only }}", "{{ question_fail_on }}", "{{ question_formats }}"]
        - name: harden
          description: Applies the inventory's policy.
          questions: ["{{ question_named_hosts }}", "{{ question_disruption }}"]
        - name: renew
          playbook: harden
          tags: gpusec_tls,log_shipping,gpu_telemetry,image_scan,intrusion_detection
          description: Renews certificates, and sends new feeds and image advisories.
          questions: ["{{ question_hosts }}"]
        - name: drill
          description: Makes harmless events, and times their detection.
          questions: ["{{ question_hosts }}"]
        - name: incident
          description: Collects from the hosts, freezes their GPU work, and cuts their network.
          questions: ["{{ question_named_hosts }}", "{{ question_incident }}"]
        - name: recover
          playbook: incident
          tags: recover
          description: Releases contained hosts whose firmware and drivers verify.
          questions: ["{{ question_named_hosts }}", "{{ question_incident }}", "{{ question_frozen_work }}"]
        - name: handover
          description: Erases what a tenant left on drained nodes.
          questions: ["{{ question_named_hosts }}", "{{ question_note }}"]
      loop_control:
        label: "{{ item.name }}"

    - name: Define the workflows
      awx.awx.workflow_job_template:
        name: "{{ item.name }}"
        organization: "{{ site_organization }}"
        extra_vars: "{{ item.variables | default(omit) }}"
        survey_enabled: "{{ 'questions' in item }}"
        survey_spec: "{{ {'name': '', 'description': '', 'spec': item.questions} if 'questions' in item else omit }}"
      loop:
        - name: gpusec refresh response
        - name: gpusec audit and report
          questions: ["{{ question_hosts }}", "{{ question_fail_on }}", "{{ question_formats }}"]
        - name: gpusec audit, approve, harden
          variables: {site_needs_approval: true}
          questions: ["{{ question_named_hosts }}", "{{ question_disruption }}"]
      loop_control:
        label: "{{ item.name }}"

    # A step must exist before another leads to it, so each workflow is given from its end. An audit that finds
    # something fails, and what follows must still run. Only an approval leads to `harden`.
    - name: Define the workflows' steps
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ item.workflow }}"
        organization: "{{ site_organization }}"
        lookup_organization: "{{ site_organization }}"
        identifier: "{{ item.step }}"
        unified_job_template: "{{ omit if 'approval' in item else item.template | default('gpusec ' ~ item.step) }}"
        approval_node: "{{ item.approval | default(omit) }}"
        always_nodes: "{{ item.always | default([]) }}"
        success_nodes: "{{ item.on_success | default([]) }}"
        failure_nodes: []
      loop:
        # AWX starts no job from a project whose last update failed. So the other project tries the git server first.
        - {workflow: gpusec refresh response, step: response}
        - workflow: gpusec refresh response
          step: try
          # By its name, AWX would find the inventory's source too.
          template: "{{ projects.results[0].id | string }}"
          on_success: [response]
        - {workflow: gpusec audit and report, step: report}
        - {workflow: gpusec audit and report, step: audit, always: [report]}
        - {workflow: gpusec audit and report, step: advisories, always: [audit]}
        - {workflow: "gpusec audit, approve, harden", step: harden}
        - workflow: gpusec audit, approve, harden
          step: approve
          approval: {name: "Harden these hosts?", description: Read the report job's output first., timeout: 86400}
          on_success: [harden]
        - {workflow: "gpusec audit, approve, harden", step: report, always: [approve]}
        - {workflow: "gpusec audit, approve, harden", step: audit, always: [report]}
      loop_control:
        label: "{{ item.workflow }}: {{ item.step }}"

    - name: Schedule the nightly audit
      awx.awx.schedule:
        name: gpusec nightly audit
        organization: "{{ site_organization }}"
        unified_job_template: gpusec audit and report
        rrule: "{{ site_nightly_rule }}"
        extra_data:
          gpusec_hosts: all
          gpusec_fail_on: high
          gpusec_report_formats: html,json,csv,oscal

    - name: Schedule the refresh of the incident's copy of the project
      awx.awx.schedule:
        name: gpusec refresh response
        organization: "{{ site_organization }}"
        unified_job_template: gpusec refresh response
        rrule: DTSTART;TZID=UTC:20260101T000000 RRULE:FREQ=MINUTELY;INTERVAL=15
