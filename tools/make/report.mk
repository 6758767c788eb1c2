# What the report's browser tests use: a PDF reader, and axe-core where npm is at hand.
PDF_PACKAGE := pypdf==6.1.1
AXE_PACKAGE := $(if $(shell command -v npm),axe-core@4.14.1)
export GPUSEC_REPORT_TOOLS := $(GPUSEC_CACHE)/report-tools-$(shell echo $(PDF_PACKAGE) $(AXE_PACKAGE) | cksum | cut -d' ' -f1)

.PHONY: report-tools

unit bench-report: report-tools

report-tools: $(GPUSEC_REPORT_TOOLS)/installed

$(GPUSEC_REPORT_TOOLS)/installed: | $(VENV)/installed
	@echo "Installing $(PDF_PACKAGE) $(AXE_PACKAGE)"
	@$(VENV)/bin/pip install --quiet --no-deps --no-compile --upgrade --target $(@D) $(PDF_PACKAGE)
	@$(if $(AXE_PACKAGE),npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D) $(AXE_PACKAGE))
	@touch $@
