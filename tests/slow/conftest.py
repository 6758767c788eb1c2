from keykit import keys  # noqa: F401
from kubekit import cluster  # noqa: F401
from labkit import new_node, release  # noqa: F401
