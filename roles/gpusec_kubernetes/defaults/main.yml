---
gpusec_kubernetes_namespaces: []
gpusec_kubernetes_dns:
  - namespace: kube-system
    cidr: ""
    labels: {k8s-app: kube-dns}
    ports: [53/udp, 53/tcp]

gpusec_kubernetes_policy_kinds: [kubernetes, calico, cilium]
gpusec_kubernetes_policy_dir: network-policies

gpusec_kubernetes_strict_node: "{{ gpusec_profile | default('') == 'strict' }}"
