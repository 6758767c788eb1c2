"""GPU namespaces that use every option."""

NAMESPACES = [
    {"name": "research"},
    {
        "name": "training",
        "jobs": [
            {"name": "llama", "labels": {"training.kubeflow.org/job-name": "llama", "run": "1e3"}},
            {"name": "y", "labels": {"job-name": "y"}},
        ],
    },
    {
        "name": "serving",
        "allow_from": [{"namespace": "gateway", "labels": {"app": "envoy"}, "ports": [8000, "8100-8199"]}],
        "allow_to": [
            {"cidr": "10.20.0.0/24", "ports": [443, "123/udp"]},
            {"cidr": "fd00:20::/64"},
            {"namespace": "logs"},
        ],
    },
]
