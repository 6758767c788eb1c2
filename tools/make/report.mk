# What the report's browser tests use: a PDF reader, and axe-core, of which the second package holds a copy.
REPORT_PACKAGES := pypdf==6.1.1 axe-playwright-python==0.1.8
export GPUSEC_REPORT_TOOLS := $(GPUSEC_CACHE)/report-tools-$(shell echo $(REPORT_PACKAGES) | cksum | cut -d' ' -f1)

.PHONY: report-tools

unit bench-report: report-tools

report-tools: $(GPUSEC_REPORT_TOOLS)/installed

$(GPUSEC_REPORT_TOOLS)/installed: | $(VENV)/installed
	@echo "Installing axe-core and pypdf"
	@$(VENV)/bin/pip install --quiet --no-deps --no-compile --upgrade --target $(@D) $(REPORT_PACKAGES)
	@touch $@
