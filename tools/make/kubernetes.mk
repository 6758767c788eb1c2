# A real API server and kubelet. Debian packages neither, so they come from conda-forge where micromamba is at hand.
KUBERNETES_PACKAGES := kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-node=1.34.3 etcd=3.4.16
KUBERNETES := $(GPUSEC_CACHE)/kubernetes-$(shell echo $(KUBERNETES_PACKAGES) | cksum | cut -d' ' -f1)

ifneq ($(shell command -v micromamba),)
export GPUSEC_KUBERNETES_BIN := $(KUBERNETES)/bin
images: $(KUBERNETES)/installed
endif

$(KUBERNETES)/installed:
	@echo "Installing the Kubernetes API server"
	@rm -rf $(KUBERNETES)
	@$(FROM_CONDA_FORGE) --no-deps --prefix $(KUBERNETES) $(KUBERNETES_PACKAGES) >/dev/null
	@touch $@
