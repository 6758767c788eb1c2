import json

import pytest
from support.nodes import Node

from lab import hosts


@pytest.fixture(params=["nvidia12", "amd13"])
def node(request):
    return Node(hosts.running()[request.param])


def test_docker_findings_pass_or_are_advice(node):
    findings = node.run("audit").findings(node.name)
    docker = {check: finding for check, finding in findings.items() if check.startswith("docker.")}
    assert {check for check, each in docker.items() if each["status"] not in ("pass", "not_applicable")} == {
        "docker.icc",
        "docker.userns_remap",
        "docker.no_new_privileges",
        "docker.authorization",
        "docker.remote_logging",
    }
    assert all(each["advice"] for each in docker.values() if each["status"] == "fail")


def test_the_sites_runtime_and_settings_survive(node):
    assert node.container("df /dev/shm", "--rm --runtime nvidia").stdout.split()[-5] == str(1024 * 1024)


def test_containers_on_the_default_bridge_still_reach_each_other(node):
    def reaches_server(network):
        assert node.container("httpd -f -h /bin", f"--detach --name server --network {network}").succeeded
        address = json.loads(node.sh("docker inspect server"))[0]["NetworkSettings"]["Networks"][network]["IPAddress"]
        node.wait_until(f"busybox wget -qO /dev/null http://{address}/busybox")
        reached = node.container(f"nc -w 2 {address} 80 -e /bin/busybox true", f"--rm --network {network}").succeeded
        node.sh("docker rm --force server")
        return reached

    node.sh("docker network create team")
    assert reaches_server("team")
    assert reaches_server("bridge")


def test_a_container_outlives_a_restart_of_the_daemon(node):
    pid = node.start_job()
    node.sh("systemctl restart docker")
    assert node.sh("docker inspect --format '{{.State.Pid}}' job") == pid
    node.sh("docker rm --force job")


def test_ordinary_jobs_lose_nothing(node):
    assert node.can_open("nobody", "/dev/nvidiactl" if node.name == "nvidia12" else "/dev/kfd")
    assert node.container("true", "--rm --network host --pid host").succeeded
    assert node.container("cat /proc/self/uid_map", "--rm").stdout.split()[:2] == ["0", "0"]
