from support.kubernetes import cluster  # noqa: F401
from support.nodes import new_node, release  # noqa: F401
from support.ssh_keys import keys  # noqa: F401
