# The real Trivy for the tests of image_scan. Debian packages none, so it comes from conda-forge where micromamba is at hand.
TRIVY_PACKAGE := trivy=0.70.0
TRIVY := $(GPUSEC_CACHE)/trivy-$(shell echo $(TRIVY_PACKAGE) | cksum | cut -d' ' -f1)

ifneq ($(shell command -v micromamba),)
export GPUSEC_TRIVY := $(TRIVY)/bin/trivy
images: $(TRIVY)/installed
endif

$(TRIVY)/installed:
	@echo "Installing Trivy"
	@rm -rf $(TRIVY)
	@$(FROM_CONDA_FORGE) --no-deps --prefix $(TRIVY) $(TRIVY_PACKAGE) >/dev/null
	@touch $@
