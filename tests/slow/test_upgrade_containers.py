"""The CDI specification through an upgrade, with the real Docker as the witness."""

from support.roll_outs import ICC, defer_docker, generate_cdi, outcomes, powered, states

# At the next boot, the library has another version, as after a change of driver.
NEW_LIBRARY = "r! /usr/lib/libcuda.so.{}\nf /usr/lib/libcuda.so.{}\n"


def starts(node):
    return node.container("true", "--rm --device nvidia.com/gpu=gpu0").succeeded


def test_a_stale_specification_is_regenerated_and_a_container_that_cannot_start_fails_the_node(new_node):
    node = new_node("debian13", gpu="h100")
    node.variables = ICC
    node.write("/etc/docker/daemon.json", '{"features": {"cdi": true}}')
    node.sh("systemctl restart docker")
    generate_cdi(node, "1")
    defer_docker(node)
    assert starts(node)
    node.start_job("done", "--restart always")
    node.sh("docker stop --time 0 done")
    node.write("/etc/tmpfiles.d/driver.conf", NEW_LIBRARY.format(1, 2))
    node.write("/etc/ctk-broken", "")
    with powered(node):
        outcome, detail = outcomes(node.try_to("upgrade"))[node.name]
        assert (outcome, starts(node)) == ("failed", False), detail
        assert "no container starts by `docker --device=nvidia.com/gpu=all`" in detail
        assert "failed to initialize NVML" in detail
        node.sh("rm /etc/ctk-broken")
        assert states(node.run("upgrade")) == ["upgraded"]
    assert starts(node)
    assert (
        node.sh("docker inspect --format '{{.State.Status}} {{.HostConfig.RestartPolicy.Name}}' done")
        == "exited always"
    )
    assert "trial" not in node.sh("docker images")
