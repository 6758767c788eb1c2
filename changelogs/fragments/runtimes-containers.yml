---
minor_changes:
  - >-
    audit - the ``container.*`` checks judge Kubernetes pods, containerd, Podman (rootless too), enroot, Apptainer and
    systemd-nspawn as well as Docker. They were ``unknown`` or ``not_applicable`` for those, and may now fail.
  - >-
    audit - the new check ``container.host_access`` fails for a container that can write the host's system files or raw devices,
    use a runtime's socket, or holds a capability to escape.
  - >-
    audit - ``gpusec_privileged_containers`` declares pods and containers that are privileged by design. They show as waived.
bugfixes:
  - >-
    audit - ``container.seccomp`` and ``docker.seccomp`` fail for a profile that allows everything, and ``container.privileged`` for
    ``--cap-add ALL``.
  - >-
    audit - ``container.all_gpus`` sees ``nvidia.com/gpu=all``, and an image that has ``CUDA_VERSION`` and names no GPUs. It passes
    a container that has no GPU because the toolkit ignores the variable.
  - >-
    audit - the NVIDIA toolkit's checks judge the toolkit that the runtime calls, with its own ``config.toml`` and version.
  - >-
    docker_hardening - ``cuda-compat-mode = "mount"`` fails ``docker.nvidia_escapes`` and ``kubernetes.gpu_runtime_escapes``.
    With ``docker_hardening_nvidia_toolkit``, ``harden`` changes it to ``ldconfig``.
