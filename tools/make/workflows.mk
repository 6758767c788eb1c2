# actionlint comes from conda-forge where micromamba is at hand.
ACTIONLINT_PACKAGE := actionlint=1.7.12
ACTIONLINT := $(GPUSEC_CACHE)/actionlint-$(shell echo $(ACTIONLINT_PACKAGE) | cksum | cut -d' ' -f1)

.PHONY: workflows

ifneq ($(shell command -v micromamba),)
workflows: $(ACTIONLINT)/installed
	@$(ACTIONLINT)/bin/actionlint .github/workflows/*.yml
else
workflows:
	@echo "Skipped: micromamba, which installs actionlint, is not on PATH"
endif

$(ACTIONLINT)/installed:
	@rm -rf $(ACTIONLINT)
	@$(FROM_CONDA_FORGE) --no-deps --prefix $(ACTIONLINT) $(ACTIONLINT_PACKAGE) >/dev/null
	@touch $@
