"""The README's `audit` and `harden`, on a host with years of a site's own settings."""

import json

import pytest
from support.nodes import SLOW_TO_HASH, Node, changed, said
from support.ssh_keys import automation

from lab import hosts

SECRET = "PLANTED"
FILES = {
    "/etc/sudoers.d/backup": f"backup ALL=(root) NOPASSWD: /usr/bin/mysqldump -p{SECRET}\nDefaults:backup passprompt={SECRET}\n",
    "/etc/ssh/sshd_config.d/50-site.conf": (
        f"AuthorizedKeysCommand /usr/bin/true --token {SECRET} %u\nAuthorizedKeysCommandUser nobody\n"
        f"SetEnv TOKEN={SECRET}\nMatch User backup\n  ForceCommand /usr/bin/rsync --password {SECRET}\n"
    ),
    "/etc/systemd/system/ssh.service.d/site.conf": f"[Service]\nEnvironment=TOKEN={SECRET}\n",
    "/etc/systemd/system/docker.service.d/site.conf": (
        f"[Service]\nEnvironment=HTTPS_PROXY=http://me:{SECRET}@proxy.invalid\nExecStart=\n"
        f"ExecStart=/usr/sbin/dockerd -H fd:// --label token={SECRET}\n"
    ),
    "/etc/docker/daemon.json": json.dumps({"iptables": False, "log-opts": {"labels": SECRET}}),
    "/etc/systemd/system/portal.service": f"[Service]\nExecStart=/bin/busybox httpd -f -p 8888 -r {SECRET}\n",
    "/etc/modprobe.d/site.conf": f"install nvidia /usr/local/sbin/licence --key {SECRET}\n",
    "/etc/apt/sources.list.d/site.list": f"deb [trusted=yes] file:/srv/mirror ./\ndeb http://me:{SECRET}@127.0.0.1:9/ ./\n",
    "/etc/cron.d/site": f"0 3 * * * root /usr/local/sbin/report --key {SECRET}\n",
    "/etc/crypttab": f"old UUID=0 /etc/keys/old luks,keyscript=/usr/local/sbin/fetch,token={SECRET}\n",
}


@pytest.fixture(scope="module")
def node():
    node = Node(hosts.start("site", release="debian13", gpu="h100"), intrusion_detection_exclude=SLOW_TO_HASH)
    for path, text in FILES.items():
        node.write(path, text)
    node.lab.as_root(f"""
        echo 'session optional pam_exec.so /usr/bin/true {SECRET}' >> /etc/pam.d/login
        useradd -m -s /bin/bash old; mkdir ~old/.ssh
        echo 'command="/usr/bin/deploy {SECRET}" {automation()["ssh_keys"][0]}' > ~old/.ssh/authorized_keys
        systemctl daemon-reload; systemctl restart docker ssh; systemctl start portal
    """)
    assert node.container(f"echo {SECRET}", f"--detach --name finished --restart always --env KEY={SECRET}").succeeded
    node.sh("docker stop finished")
    yield node
    node.lab.remove()


def leaks(done):
    texts = {"the output": done.output, **{str(path): path.read_text() for path in done.folder.rglob("*.*")}}
    return [f"{name}: {text[text.index(SECRET) - 150 :][:200]}" for name, text in texts.items() if SECRET in text]


def everything(node, playbook, *options, **variables):
    return node.try_to(playbook, *options, "-vvv", gpusec_report_formats="html,json,csv,junit,oscal", **variables)


def test_the_audit_takes_none_of_the_sites_secrets(node):
    done = everything(node, "audit")
    assert (done.status, leaks(done)) == (0, [])
    assert done.statuses(node.name)["gpu.repository_trust"] == "fail"


def test_a_dry_run_with_a_roster_names_the_key_command_and_not_its_arguments(node, keys):
    roster = {
        "gpusec_people": [{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}],
        "gpusec_service_accounts": [automation()],
    }
    before = node.fingerprint()
    done = everything(node, "harden", "--check", "--diff", **roster)
    assert (done.status, leaks(done), node.fingerprint()) == (2, [], before)
    assert "/usr/bin/true" in said(done)
    assert "ssh_mfa_accept_shut_out" in said(done)
    done = everything(node, "harden", "--check", "--diff", ssh_mfa_accept_shut_out=True, **roster)
    assert (done.status, leaks(done)) == (0, []), done.output[-3000:]


def test_harden_leaves_what_the_site_relies_on(node):
    started = "docker inspect --format '{{.State.StartedAt}} {{.State.Running}}' finished"
    before, daemon = node.sh(started), node.dockerd_pid()
    done = everything(node, "harden", "--diff")
    assert (done.status, leaks(done)) == (0, []), done.output[-3000:]
    assert node.dockerd_pid() != daemon
    assert node.sh(started) == before
    assert {"userland-proxy", "icc"} & json.loads(node.sh("cat /etc/docker/daemon.json")).keys() == set()
    assert node.can("systemctl is-active portal && command -v aide")
    assert node.can_become_root()
    assert changed(node.run("harden")) == 0
