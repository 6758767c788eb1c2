---
argument_specs:
  main:
    short_description: Default-deny network policies for GPU namespaces
    description:
      - >-
        The playbook `network_policies` runs it. It writes one file for each kind of policy on the controller, and
        contacts no cluster. [Kubernetes](../../docs/kubernetes.md) says how to apply and remove them.
    options:
      gpusec_kubernetes_strict_node:
        type: bool
        description: >-
          Have the audit count the checks that a default install of a node fails, which are otherwise advice: file modes,
          the kubelet's certificate and ciphers, the limit on processes, seccomp and the node's name. It changes no host.
      gpusec_kubernetes_namespaces:
        type: list
        elements: dict
        description: The namespaces to close.
        options:
          name:
            type: str
            required: true
            description: The namespace.
          jobs:
            type: list
            elements: dict
            description: Groups of pods that may talk among themselves. With none, the whole namespace is one.
            options:
              name:
                type: str
                required: true
                description: A name for its policy.
              labels:
                type: dict
                required: true
                description: The labels that all its pods have.
          allow_from:
            type: list
            elements: dict
            description: Who else may connect to the namespace's pods.
            options: &peer
              cidr:
                type: str
                description: A network outside the cluster.
              namespace:
                type: str
                description: Or a namespace.
              labels:
                type: dict
                description: Only that namespace's pods with these labels.
              ports:
                type: list
                elements: raw
                description: Such as `443`, `53/udp` and `29500-29599`. With none, every port and protocol.
          allow_to:
            type: list
            elements: dict
            description: What else they may connect to.
            options: *peer
      gpusec_kubernetes_dns:
        type: list
        elements: dict
        description: The cluster's DNS, which every pod may reach.
        options: *peer
      gpusec_kubernetes_policy_kinds:
        type: list
        elements: str
        choices: [kubernetes, calico, cilium]
        description: The kinds to write. A cluster needs one of them.
      gpusec_kubernetes_policy_dir:
        type: path
        description: The folder for the files. A relative path starts where `ansible-playbook` is run.
