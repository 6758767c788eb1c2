# The outside programs that judge the evidence formats and the AWX definitions. They have an environment of their own,
# so that awx.awx stays off the collection path and `make check` need not install them.
EVIDENCE_PACKAGES := compliance-trestle==5.2.0 ansible-runner==2.4.3 ansible-builder==3.2.0
# Ansible's community package is where PyPI has awx.awx.
AWX_CARRIER := ansible==12.3.0
export GPUSEC_EVIDENCE_TOOLS := $(GPUSEC_CACHE)/evidence-tools-$(shell ($(PYTHON) -V; echo $(EVIDENCE_PACKAGES) $(AWX_CARRIER)) | cksum | cut -d' ' -f1)

.PHONY: evidence-tools bench-report

live: evidence-tools

evidence-tools: $(GPUSEC_EVIDENCE_TOOLS)/installed

$(GPUSEC_EVIDENCE_TOOLS)/installed: | $(VENV)/installed
	@echo "Installing compliance-trestle, ansible-runner, ansible-builder and awx.awx"
	@$(PYTHON) -m venv --without-pip $(@D)
	@$(VENV)/bin/pip --python $(@D)/bin/python install --quiet --no-compile $(EVIDENCE_PACKAGES)
	@$(VENV)/bin/pip download --quiet --no-deps --dest $(@D) $(AWX_CARRIER)
	@$(PYTHON) -c 'import sys, zipfile; wheel = zipfile.ZipFile(sys.argv[1]); wheel.extractall(sys.argv[2], \
		[name for name in wheel.namelist() if name.startswith("ansible_collections/awx/")])' $(@D)/ansible-*.whl $(@D)
	@rm $(@D)/ansible-*.whl
	@touch $@

bench-report: tools
	@$(RUN) pytest -q -s $(or $(ARGS),tests/bench)
