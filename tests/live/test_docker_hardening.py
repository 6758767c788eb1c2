import json

import pytest
from support.nodes import changed, said

DAEMON_JSON = "/etc/docker/daemon.json"
ONLY_DOCKER = "--tags=docker_hardening"
HISTORY = (
    "docker inspect --format '{{.State.Status}} {{.State.StartedAt}} {{.HostConfig.RestartPolicy}}' "
    "always unless-stopped on-failure"
)
AGENT = "systemctl show --value --property MainPID agent"
DEPENDENT_UNITS = """
cd /etc/systemd/system
needs='[Unit]\\nRequires=docker.service\\nAfter=docker.service\\n[Service]\\n'
printf "${needs}Type=oneshot\\nRemainAfterExit=yes\\nExecStart=-docker start unless-stopped\\n" > compose.service
printf "${needs}ExecStart=docker events\\n" > agent.service
printf '[Service]\\nExecStart=sleep 900\\n[Install]\\nWantedBy=docker.service\\n' > wanted.service
systemctl enable wanted; systemctl start --job-mode=ignore-requirements compose agent
"""


def set_flags(node, flags):
    dockerd = node.sh("command -v dockerd")
    node.write(
        "/etc/systemd/system/docker.service.d/site.conf", f"[Service]\nExecStart=\nExecStart={dockerd} {flags}\n"
    )
    node.sh("systemctl daemon-reload; systemctl reset-failed; systemctl restart docker")


def stop_one_of_each_policy(node):
    for policy in ("always", "unless-stopped", "on-failure:5"):
        node.start_job(policy.partition(":")[0], f"--restart {policy} --stop-signal KILL")
    node.sh("docker stop always unless-stopped on-failure")
    return node.sh(HISTORY)


def assert_still_stopped(node, history):
    assert node.sh(HISTORY) == history
    assert not node.can("test -e /var/lib/gpusec/docker-stopped.json")


@pytest.mark.parametrize(("release", "live_restore"), [("debian12", False), ("debian13", True)])
def test_a_restart_starts_nothing_that_was_stopped(new_node, release, live_restore):
    node = new_node(release)
    node.lab.as_root(DEPENDENT_UNITS)
    stopped, daemon, agent = stop_one_of_each_policy(node), node.dockerd_pid(), node.sh(AGENT)
    node.run("harden", ONLY_DOCKER, docker_hardening_live_restore=live_restore)
    assert node.dockerd_pid() != daemon
    assert_still_stopped(node, stopped)
    node.wait_until(f"{AGENT} | grep -vx -e 0 -e {agent}")
    assert node.sh("systemctl is-active compose wanted; true").split() == ["active", "inactive"]
    assert node.container("httpd -f -h /bin", "--detach --name web").succeeded
    address = node.sh("docker inspect --format '{{.NetworkSettings.IPAddress}}' web")
    assert node.container(f"wget -q -O /dev/null http://{address}/busybox", "--rm").succeeded


def test_the_next_run_gives_back_the_policies_that_a_killed_one_took(new_node):
    node = new_node("debian13")
    stopped = stop_one_of_each_policy(node)
    killer = 'case "$*" in restart*docker*) /usr/bin/systemctl "$@"; kill -KILL $PPID;; *) exec /usr/bin/systemctl "$@";; esac'
    node.write("/usr/local/sbin/systemctl", f"#!/bin/sh\n{killer}\n")
    node.sh("chmod +x /usr/local/sbin/systemctl")
    assert node.try_to("harden", ONLY_DOCKER).status == 2
    node.sh("rm /usr/local/sbin/systemctl")
    assert node.sh(HISTORY) != stopped
    node.run("harden", ONLY_DOCKER)
    assert_still_stopped(node, stopped)


def test_defaults_give_way_to_a_sites_flags_ports_and_clients(new_node):
    node = new_node("debian13")
    set_flags(node, "-H fd:// -H tcp://127.0.0.1:2375 --log-level warn --live-restore=false")
    assert node.container("true", "--name web --publish [::1]:8080:80").succeeded
    node.sh("systemd-run --unit client docker -H tcp://127.0.0.1:2375 events")
    daemon = node.dockerd_pid()
    done = node.run("harden", ONLY_DOCKER, docker_hardening_cdi=False)
    reasons = {
        "log_level": "the site sets log-level otherwise",
        "live_restore": "the site sets live-restore otherwise",
        "userland_proxy": "container web publishes a port on an IPv6 address",
        "tcp_socket": "a client at 127.0.0.1 is connected",
    }
    for check, reason in reasons.items():
        finding = done.findings(node.name)[f"docker.{check}"]
        assert (finding["status"], reason in finding["observed"], reason in said(done)) == ("fail", True, True), check
    assert (node.dockerd_pid(), node.can("systemctl is-active client")) == (daemon, True)

    node.write(DAEMON_JSON, '{"data-root": "/srv/not-yet-filled"}')
    done = node.run("harden", ONLY_DOCKER, docker_hardening_accept_breakage="close_tcp")
    assert ("the site has changed data-root" in said(done), node.dockerd_pid()) == (True, daemon)
    node.sh(f"rm {DAEMON_JSON}")
    node.run("harden", ONLY_DOCKER, docker_hardening_accept_breakage="close_tcp")
    assert not node.can("docker -H tcp://127.0.0.1:2375 ps")


def test_a_running_container_is_kept_and_the_next_idle_run_finishes_the_work(new_node, release):
    node = new_node(release, gpu="h100")
    node.variables = {"gpusec_profile": "strict"}
    job, daemon = node.start_job(), node.dockerd_pid()

    busy = node.run("harden")
    assert (node.sh("docker inspect --format '{{.State.Pid}}' job"), node.dockerd_pid()) == (job, daemon)
    assert (
        "Deferred on node0: restart dockerd with its new settings: the host is busy: container job is running"
        in busy.output
    )
    statuses = busy.statuses(node.name)
    waiting = [
        "docker.icc",
        "docker.userns_remap",
        "docker.no_new_privileges",
        "docker.userland_proxy",
        "gpu.device_access",
    ]
    assert [statuses[check] for check in waiting] == ["pending"] * len(waiting)
    needs_a_reboot = [each for each in waiting if "gpusec_drain=true" not in busy.findings(node.name)[each]["remedy"]]
    assert needs_a_reboot == ["gpu.device_access"]
    assert statuses["docker.live_restore"] == "pass"
    assert node.can_open("nobody", "/dev/nvidia0")
    assert node.sh("ls /etc/udev/rules.d") == ""
    assert changed(node.run("harden")) == 0

    node.sh("docker rm --force job")
    assert "userns-remap" not in node.sh(f"cat {DAEMON_JSON}")
    statuses = node.run("harden").statuses(node.name)
    assert {statuses[check] for check in waiting if check.startswith("docker.")} == {"pass"}
    assert node.container("cat /proc/self/uid_map", "--rm").stdout.split()[1] != "0"
    assert not node.can_open("nobody", "/dev/nvidia0")


def test_check_mode_changes_nothing_and_shows_no_secret(new_node):
    node = new_node("debian13", gpu="h100")
    node.write(DAEMON_JSON, '{"proxies": {"https-proxy": "https://user:PLANTED@proxy"}}')
    before = node.fingerprint()
    secret = {"docker_hardening_log_driver": "syslog", "docker_hardening_log_options": {"tag": "PLANTED2"}}
    done = node.run("harden", "--check", "--diff", "-v", gpusec_profile="strict", **secret)
    assert '+  "icc": false' in done.output
    assert "the other keys stay as they are" in done.output
    assert "PLANTED" not in done.output
    assert node.fingerprint() == before


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ('{"icc": true,}', "", "/etc/docker/daemon.json is malformed"),
        (
            "{}",
            "--icc=true",
            'The policy sets \\"icc\\", and a flag of the command in /etc/systemd/system/docker.service.d/site.conf',
        ),
        ('{"default-shm-size": "1G"}', "--default-shm-size=2G", "also by a flag"),
        ('{"no-such-option": 1}', "", "dockerd rejects the merged configuration"),
    ],
)
def test_a_fault_stops_the_role_before_any_write(new_node, config, flags, cause):
    node = new_node("debian13", gpu="h100")
    set_flags(node, f"-H fd:// {flags}")
    node.write(DAEMON_JSON, config)
    before, daemon = node.fingerprint(), node.dockerd_pid()
    done = node.try_to("harden", ONLY_DOCKER, gpusec_profile="strict")
    assert done.status == 2
    assert cause in said(done)
    assert (node.fingerprint(), node.dockerd_pid()) == (before, daemon)
    assert [note["kind"] for note in done.report()["hosts"][0]["notes"]].count("failed") == 1


@pytest.mark.parametrize(("release", "written_while_busy"), [("debian12", True), ("debian13", False)])
def test_the_old_configuration_is_restored_when_dockerd_does_not_come_back(new_node, release, written_while_busy):
    node = new_node(release)
    node.write(DAEMON_JSON, '{"labels": ["site=kept"]}')
    node.sh("systemctl restart docker")
    stopped = stop_one_of_each_policy(node)
    node.variables = {"docker_hardening_authorization_plugins": ["not-installed"]}
    if written_while_busy:
        node.run("harden", ONLY_DOCKER, gpusec_disruption="never")
        assert "not-installed" not in node.sh(f"cat {DAEMON_JSON}")
    done = node.try_to("harden", ONLY_DOCKER)
    assert done.status == 2
    assert "The old one is restored" in said(done)
    assert "not-installed" not in node.sh(f"cat {DAEMON_JSON}")
    assert "userland-proxy" not in node.sh(f"cat {DAEMON_JSON}")
    assert_still_stopped(node, stopped)
    assert node.sh("docker info --format '{{.Labels}}'") == "[site=kept]"


@pytest.mark.parametrize(("release", "place"), [("debian12", "file"), ("debian13", "flag")])
def test_an_open_tcp_socket_is_found_and_closed(new_node, release, place):
    node = new_node(release)
    if place == "file":
        node.write(DAEMON_JSON, '{"hosts": ["fd://", "tcp://127.0.0.1:2375"]}')
    set_flags(node, "" if place == "file" else "-H fd:// -H tcp://127.0.0.1:2375 --mtu 1400")
    assert node.can("docker -H tcp://127.0.0.1:2375 ps")
    assert node.run("harden", ONLY_DOCKER, "--check").statuses(node.name)["docker.tcp_socket"] == "fail"
    assert node.run("harden", ONLY_DOCKER).statuses(node.name)["docker.tcp_socket"] == "pass"
    assert not node.can("docker -H tcp://127.0.0.1:2375 ps")
    assert ("--mtu 1400" in node.sh("pgrep -a dockerd")) == (place == "flag")
    assert changed(node.run("harden", ONLY_DOCKER)) == 0


def test_user_namespaces_wait_until_what_they_break_is_accepted(new_node):
    node = new_node()
    node.variables = {"docker_hardening_userns_remap": "true"}
    assert node.container("true", "--name trainer --network host --volume weights:/w").succeeded
    held = node.run("harden", ONLY_DOCKER)
    assert (
        "container trainer shares the host's network namespace; these volumes would be hidden: weights" in held.output
    )
    assert held.statuses(node.name)["docker.userns_remap"] == "fail"
    assert node.sh("docker volume ls --quiet") == "weights"

    node.variables["docker_hardening_accept_breakage"] = "userns_remap"
    job = node.start_job()
    orphaning = node.run("harden", ONLY_DOCKER, gpusec_disruption="always")
    assert "could no longer see or stop the running containers" in orphaning.output
    assert node.sh("docker inspect --format '{{.State.Pid}}' job") == job
    node.sh("docker rm --force job")
    assert node.run("harden", ONLY_DOCKER).statuses(node.name)["docker.userns_remap"] == "pass"


def test_a_swarm_node_gets_no_live_restore_and_still_starts(new_node):
    node = new_node("debian13")
    node.sh("docker swarm init --advertise-addr 127.0.0.1")
    statuses = node.run("harden", ONLY_DOCKER).statuses(node.name)
    assert (statuses["docker.live_restore"], statuses["docker.userland_proxy"]) == ("not_applicable", "pass")
    assert "live-restore" not in json.loads(node.sh(f"cat {DAEMON_JSON}"))


def test_the_toolkits_variable_is_ignored_only_where_docker_has_cdi(new_node, release):
    node = new_node(release)
    node.write("/etc/nvidia-container-runtime/config.toml", "[features]\nallow-ldconfig-from-container = true\n")
    node.write("/etc/cdi/nvidia.yaml", "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\n")
    done = node.run("harden", ONLY_DOCKER, docker_hardening_nvidia_toolkit=True)
    statuses = done.statuses(node.name)
    assert statuses["docker.nvidia_escapes"] == "pass"
    assert statuses["docker.nvidia_visible_devices"] == {"debian12": "fail", "debian13": "pass"}[release]
    assert {"debian12": "has no CDI", "debian13": "`--gpus` gives no GPU"}[release] in done.output


def test_risky_containers_are_named(new_node, release):
    node = new_node(release)
    node.write(DAEMON_JSON, '{"runtimes": {"nvidia": {"path": "/usr/sbin/runc"}}}')
    node.sh("systemctl restart docker")
    risks = {
        "docker_socket": "--volume /var/run/docker.sock:/s:ro",
        "seccomp": "--security-opt seccomp=unconfined",
        "all_gpus": "--runtime nvidia --env NVIDIA_VISIBLE_DEVICES=all --env TOKEN=PLANTED",
    }
    for name, options in {**risks, "harmless": ""}.items():
        node.start_job(name, options)
    done = node.run("audit")
    findings = done.findings(node.name)
    assert {name: findings[f"container.{name}"]["observed"].rpartition(": ")[2] for name in risks} == {
        name: name for name in risks
    }
    assert findings["container.privileged"]["status"] == "pass"
    assert "PLANTED" not in (done.folder / f"evidence/{node.name}.json").read_text()


def test_a_role_works_alone_and_reads_false_as_false(new_node, tmp_path):
    node = new_node()
    role = {"role": "gpusec.hardening.docker_hardening", "docker_hardening_disable_userland_proxy": "false"}
    (tmp_path / "site.yml").write_text(
        json.dumps([{"hosts": node.name, "become": True, "gather_facts": False, "roles": [role]}])
    )
    node.run(str(tmp_path / "site.yml"))
    assert json.loads(node.sh(f"cat {DAEMON_JSON}")) == {"live-restore": True}


def test_settings_that_dockerd_refuses_together_are_not_combined_and_ports_stay_alive(new_node):
    node = new_node("debian13")
    node.write(DAEMON_JSON, '{"iptables": false, "log-opts": {"max-size": "10m"}}')
    node.sh("systemctl restart docker")
    done = node.run("harden", ONLY_DOCKER, docker_hardening_log_driver="journald", docker_hardening_restrict_icc=True)
    assert "does not start with icc off while iptables is off" in done.output
    assert done.statuses(node.name)["docker.remote_logging"] == "pass"
    assert node.container("httpd -f -h /bin", "--detach --publish 8080:80").succeeded
    node.wait_until("timeout 5 busybox wget -q -O /dev/null http://127.0.0.1:8080/busybox", 20)
    finding, reason = done.findings(node.name)["docker.userland_proxy"], "published ports work only through the proxy"
    assert (finding["status"], reason in finding["observed"], reason in said(done)) == ("fail", True, True)


def test_icc_is_finished_by_a_later_run_that_changes_no_file(new_node):
    node = new_node("debian13")
    node.variables = {"docker_hardening_restrict_icc": True}
    job = node.start_job("dcgm-exporter")
    assert node.run("harden", ONLY_DOCKER).statuses(node.name)["docker.icc"] == "pending"
    assert node.sh("docker inspect --format '{{.State.Pid}}' dcgm-exporter") == job
    assert changed(node.run("harden", ONLY_DOCKER)) == 0
    node.sh("docker rm --force dcgm-exporter")
    written = node.sh(f"stat --format %z {DAEMON_JSON}")
    assert node.run("harden", ONLY_DOCKER).statuses(node.name)["docker.icc"] == "pass"
    assert node.sh(f"stat --format %z {DAEMON_JSON}") == written
