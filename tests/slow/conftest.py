import pytest
from keykit import ELSEWHERE, PEER, Keys
from kubekit import cluster  # noqa: F401
from labkit import RELEASES, new_node  # noqa: F401

from lab.common import BRIDGE, run, state_dir


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    # This refuses to go on outside a lab, where the addresses would go to the machine's own network.
    state_dir()
    for address in (PEER, ELSEWHERE):
        run("ip", "address", "replace", f"{address}/24", "dev", BRIDGE)
    return Keys(tmp_path_factory.mktemp("keys"))
