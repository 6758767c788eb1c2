"""Hosts get, keep and renew their certificates."""

from support.authorities import Authority
from support.nodes import changed, said

ONLY = ("--tags", "gpusec_tls")
KEY, CERT = "/etc/gpusec/tls/current/host.key", "/etc/gpusec/tls/current/host.pem"


def test_a_certificate_is_given_kept_and_replaced_only_by_one_that_works(new_node, tmp_path):
    node, root = new_node("debian13"), Authority(tmp_path, "root")
    node.variables = Authority(tmp_path, "issuing", issuer=root).variables
    bare = node.fingerprint()
    assert changed(node.run("harden", *ONLY, "--check", "--diff")) == 1
    assert node.fingerprint() == bare

    first = node.run("harden", *ONLY, "--diff", "-vvv")
    assert first.statuses(node.name)["tls.host_certificate"] == "pass"
    assert "PRIVATE KEY" not in first.output
    assert node.sh(f"stat -L -c '%U:%G %a' {KEY}") == "root:gpusec-tls 640"
    node.sh(
        f"openssl verify -x509_strict -CAfile /etc/gpusec/tls/ca.pem -untrusted {CERT} -verify_ip {node.lab.address} {CERT}"
    )
    held = node.sh(f"cat {KEY} {CERT} /etc/gpusec/tls/ca.pem")
    assert changed(node.run("harden", *ONLY)) == 0

    stranger = Authority(tmp_path, "stranger")
    refused = node.try_to("harden", *ONLY, gpusec_tls_ca_file=str(stranger.cert))
    assert refused.status != 0
    assert "The new certificate was not put to use" in said(refused)
    assert node.sh(f"cat {KEY} {CERT} /etc/gpusec/tls/ca.pem") == held

    old_key = node.sh(f"cat {KEY}")
    command = f"openssl x509 -req -copy_extensions copy -CA {stranger.cert} -CAkey {stranger.key}".split()
    node.variables = {"gpusec_tls_ca_file": str(stranger.cert), "gpusec_tls_sign_command": command}
    assert node.run("harden", *ONLY).statuses(node.name)["tls.host_certificate"] == "pass"
    assert node.sh("cat /etc/gpusec/tls/[ab]/host.key") == node.sh(f"cat {KEY}") != old_key
