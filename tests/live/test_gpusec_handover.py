"""One hand-over of a Slurm node, in this order. Erasing a volume is in tests/vm/test_luks.py."""

import json

import pytest
from support.nodes import said
from support.slurm_nodes import DRIVER_FILE, slurm_says, start_gpu_node, start_slurm, watch_files

from lab.common import run

TENANT = """
mkdir -p /tmp/cache/deep /tmp/systemd-private-mine /var/tmp/mounted/here /srv/data
echo secret | tee /tmp/cache/deep/a /dev/shm/torch /var/tmp/b /tmp/.X11-unix/hidden /srv/data/kept /home/eve/kept
ln -s /srv/data /tmp/link
chown -hR eve /tmp/cache /tmp/link /tmp/systemd-private-mine /dev/shm/torch
mount --bind /srv/data /var/tmp/mounted/here
runuser -u eve -- sh -c 'ipcmk -M 4096; ipcmk -Q'
systemd-run --unit leftover --uid eve sleep 900
systemd-run --unit monitor -p StandardOutput=file:/tmp/in-use sleep 900
cp /bin/sleep /usr/local/bin/nv-hostengine
printf '[Service]\\nStandardInput=file:/dev/nvidiactl\\nExecStart=nv-hostengine 900\\n' > /etc/systemd/system/dcgm.service
cd /etc/systemd/system
printf '[Unit]\\nRequires=dcgm.service\\n[Service]\\nExecStart=sleep 900\\n' > exporter.service
printf '[Service]\\nType=oneshot\\nStandardInput=file:/dev/nvidiactl\\nExecStart=sleep 900\\n' > gpusec-telemetry.service
printf '[Timer]\\nOnActiveSec=1\\nAccuracySec=1\\n' > gpusec-telemetry.timer
systemctl start dcgm exporter gpusec-telemetry.timer
nvidia-smi -c EXCLUSIVE_PROCESS
"""
TENANTS_FILES = "find /tmp /var/tmp /dev/shm -type f ! -name in-use ! -name kept -o -type l -o -user eve"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    node = start_gpu_node(tmp_path_factory.mktemp("site"))
    start_slurm(node, node)
    assert node.container("true", "--name old --volume weights:/weights").succeeded
    node.lab.as_root(TENANT)
    watch_files(node, tmp_path_factory.mktemp("harden"))
    yield node
    node.lab.remove()


def record_of(done):
    (path,) = done.folder.glob("handover/*.json")
    return json.loads(path.read_text())


def assert_untouched(node):
    assert node.can("test -e /dev/shm/torch && systemctl is-active leftover && test ! -e /run/replay/resets")
    assert not node.can("test -e /var/lib/gpusec/handover.json")


def test_a_node_in_service_is_refused_whatever_the_settings(node):
    done = node.try_to("handover", gpusec_disruption="always", gpusec_handover_kill_leftovers=True)
    assert (done.status, record_of(done)["outcome"]) == (2, "refused"), done.output
    assert "Slurm node node is IDLE, not drained" in record_of(done)["cause"]
    assert_untouched(node)


def test_a_leftover_process_is_refused_unless_it_may_be_killed(node):
    node.sh("scontrol update nodename=node state=drain reason='next tenant'")
    assert "Processes are left: sleep" in said(node.try_to("handover"))
    assert_untouched(node)


def test_check_mode_erases_nothing(node):
    done = node.run("handover", "--check", gpusec_handover_kill_leftovers=True, gpusec_handover_prune_docker=True)
    assert "(check mode) node: /dev/shm: removed 1 entries" in done.output
    assert not list(done.folder.iterdir())
    assert node.sh("docker volume ls --quiet") == "weights"
    assert_untouched(node)


def test_it_is_cleaned_but_not_ready_while_a_driver_file_is_altered(node):
    node.sh(f"echo altered >> {DRIVER_FILE}")
    collector = "systemctl show --value --property MainPID gpusec-telemetry.service"
    first = node.sh(collector)
    done = node.try_to(
        "handover", gpusec_handover_kill_leftovers=True, ansible_pipelining=False, ansible_remote_tmp="/tmp"
    )
    assert (done.status, record_of(done)["outcome"]) == (2, "not_ready"), done.output
    assert f"{DRIVER_FILE} differs" in node.sh("cat /var/lib/gpusec/handover.json")
    assert node.sh(TENANTS_FILES) == ""
    assert node.sh("cat /srv/data/kept /home/eve/kept /tmp/in-use").split() == ["secret", "secret"]
    assert "eve" not in node.sh("ipcs; ps -eo user")
    assert node.sh("cat /run/replay/resets; systemctl is-active dcgm monitor").split() == ["reset", "active", "active"]
    assert node.sh("systemctl is-active exporter gpusec-telemetry.timer").split() == ["active", "active"]
    node.wait_until(f"{collector} | grep -vx -e 0 -e {first}")
    assert any("Docker's images" in each for each in record_of(done)["not_cleaned"])
    assert node.sh("docker volume ls --quiet") == "weights"


def test_it_is_not_ready_while_docker_holds_data_that_nobody_accepted(node):
    node.sh("dpkg --install /var/cache/driver.deb")
    held = "docker still holds stopped containers (1), volumes (1), images (1)"
    record = record_of(node.try_to("handover"))
    assert (record["outcome"], record["cause"].partition(".")[0]) == ("not_ready", held)
    record = record_of(node.run("handover", gpusec_handover_accept_data=["docker"]))
    assert (record["outcome"], held in record["not_cleaned"]) == ("ready", True)
    assert node.sh("docker volume ls --quiet") == "weights"


def test_a_ready_node_has_a_signed_record_and_stays_drained(node, tmp_path):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
    variables = {"gpusec_bundle_signing_key": str(tmp_path / "key"), "gpu_isolation_compute_mode": "prohibited"}
    done = node.run("handover", gpusec_handover_prune_docker=True, gpusec_handover_note="T-9", **variables)
    record, (path,) = record_of(done), done.folder.glob("handover/*.json")
    run("ssh-keygen", "-Y", "check-novalidate", "-n", "gpusec-evidence", "-s", f"{path}.sig", stdin=path.read_bytes())
    assert (record["outcome"], record["note"], {each["status"] for each in record["checks"]}) == (
        "ready",
        "T-9",
        {"pass"},
    )
    assert (record["gpus"][0]["firmware"]["vbios"], record["gpus"][0]["compute_mode"]) == (
        "96.00.DA.00.0C",
        "prohibited",
    )
    assert node.sh("docker volume ls --quiet; docker images --quiet; docker ps --all --quiet") == ""
    assert slurm_says(node) == "drained: next tenant"
    node.assert_no_alarm()
    assert record["id"] in node.sh("journalctl --identifier gpusec-handover")
    assert not node.can("test -e /var/lib/gpusec/handover.json")
