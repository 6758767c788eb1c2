"""What the witness does not try: pods' names, a declaration, and a vendor's runtime, with the real containerd and Podman."""

IMAGE = "/srv/image"
JOB = "/bin/busybox sleep 9000"
TOOLKIT = "/usr/local/nvidia/toolkit"
RUNTIME = f"{TOOLKIT}/nvidia-container-runtime"
PODMAN = "podman --storage-driver vfs --cgroup-manager cgroupfs"


def test_every_runtimes_containers_are_named_and_declared_pods_are_waived(new_node):
    node = new_node("debian13", addon="witness")
    node.sh(f"mkdir -p {IMAGE}/bin && cp /bin/busybox {IMAGE}/bin")
    node.write(RUNTIME, f'#!/bin/sh\nXDG_CONFIG_HOME={TOOLKIT}/.config exec /usr/sbin/runc "$@"\n')
    node.write(
        f"{TOOLKIT}/.config/nvidia-container-runtime/config.toml", "features.allow-ldconfig-from-container = true"
    )
    node.write("/etc/docker/daemon.json", f'{{"runtimes": {{"gpu": {{"path": "{RUNTIME}"}}}}}}')
    node.sh(f"chmod +x {RUNTIME} && systemctl restart docker")
    pod = " ".join(
        f"--annotation io.kubernetes.cri.sandbox-{each}" for each in ("namespace=gpu-operator", "name=nvidia-driver-x")
    )
    for name, options in {
        "driver": f"--privileged {pod} --mount type=bind,src=/run,dst=/r,options=bind:ro",
        "train1": "--privileged",
        "legacy": f"--runc-binary {RUNTIME} --env CUDA_VERSION=12.4.1 --env TOKEN=PLANTED",
        "plain": "--env NVIDIA_VISIBLE_DEVICES=all",
    }.items():
        node.sh(f"ctr -n k8s.io run --detach --null-io --cpu-shares 0 {options} --rootfs {IMAGE} {name} {JOB}")
    node.sh(
        f"{PODMAN} --runtime {RUNTIME} run --detach --name notebook --network none --pids-limit=0 "
        f"--env NVIDIA_VISIBLE_DEVICES=nvidia.com/gpu=all --rootfs {IMAGE} {JOB}"
    )
    node.start_job("amd", "--cap-add SYS_PTRACE --ipc host --volume /srv:/data --device /dev/null:/dev/other")
    done = node.run("audit", gpusec_privileged_containers=[{"namespace": "gpu-operator", "reason": "the driver"}])
    found = {name: (each["status"], each["observed"]) for name, each in done.findings(node.name).items()}
    assert found["container.privileged"] == ("fail", "privileged: train1")
    assert found["container.docker_socket"] == (
        "waived",
        "privileged by design: gpu-operator/nvidia-driver-x (the driver)",
    )
    assert found["container.all_gpus"] == ("fail", "all GPUs are asked for by: legacy, notebook")
    assert found["container.seccomp"] == ("fail", "unconfined: legacy, plain, train1")
    assert found["container.host_access"][1].startswith("the host is open to: train1 (holds ")
    assert found["container.host_access"][1].count("(") == 1
    assert found["docker.nvidia_escapes"][0] == "fail"
    assert TOOLKIT in found["docker.nvidia_escapes"][1]
    assert "PLANTED" not in (done.folder / f"evidence/{node.name}.json").read_text()
