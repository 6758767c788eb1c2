---
# What configure.yml needs to know of a site. Copy this, and pass the copy with -e @FILE.
site_organization: Default
# A repository that holds the files of awx/project at its root, and the site's inventory.
site_project_url: https://git.example.org/gpu/site.git
site_project_credential: ""
site_inventory_path: inventories/hospital/hosts.yml
site_image: registry.example.org/gpusec-ee:0.2.0

# Credentials that AWX already has: the machine credential, and any for Vault.
site_credentials: [GPU hosts]
# From `ssh-keygen -t ed25519 -N '' -f FILE`. FILE.pub must be beside it.
site_signing_key_file: ~/gpusec-signing-key
# The public keys of earlier signing keys. Without them, the bundles that they signed are refused.
site_earlier_signers: []
# The bearer token for gpusec_bundle_url, if the inventory names one.
site_bundle_token: ""
# Lasting storage that AWX mounts into its jobs, for the records of incidents, drills and hand-overs.
site_records_dir: /srv/gpusec-records
# Optional: a kubeconfig with which an incident cordons a Kubernetes node, and capacity that is kept free for incidents.
# site_kubeconfig_file: ~/gpusec-kubeconfig
# site_incident_instance_groups: [response]

site_slices: 2
site_forks: 50
site_nightly_rule: DTSTART;TZID=UTC:20260101T020000 RRULE:FREQ=DAILY;INTERVAL=1
