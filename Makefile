# See docs/testing.md. Whatever is built or downloaded goes under GPUSEC_CACHE, outside the checkout.
GPUSEC_CACHE ?= $(HOME)/.cache/gpusec
PYTHON ?= python3
ANSIBLE_CORE ?= 2.19
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env)

VENV := $(GPUSEC_CACHE)/venv-$(shell ($(PYTHON) -V; echo $(ANSIBLE_CORE); cat requirements-dev.txt) | cksum | cut -d' ' -f1)
# Ansible finds a collection by its path, so this folder holds a link to the checkout.
COLLECTIONS := $(GPUSEC_CACHE)/collections-$(shell pwd | cksum | cut -d' ' -f1)
LINK := $(COLLECTIONS)/ansible_collections/gpusec/hardening

export GPUSEC_CACHE
# The warning about DSA is cryptography's, about an import in ansible-core.
RUN := env PATH="$(VENV)/bin:$(PATH):/usr/sbin:/sbin" LC_ALL=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 MOLECULE_COMMAND_BORDERS=false \
	ANSIBLE_COLLECTIONS_PATH=$(COLLECTIONS) PYTHONPATH=$(COLLECTIONS):$(CURDIR) MYPYPATH=$(COLLECTIONS):$(CURDIR) \
	PYTHONWARNINGS="ignore:DSA is deprecated"
LAB := $(SUDO) $(RUN) python -m lab
FROM_CONDA_FORGE := mkdir -p $(GPUSEC_CACHE) && flock $(GPUSEC_CACHE)/conda.lock micromamba create --quiet --yes --channel conda-forge
RELEASES ?= debian12 debian13
UNIT_WORKERS ?= 0

.PHONY: test test-later test-all slow offline machines check lint unit sanity live molecule molecule-default molecule-strict demo bench docs lab images packages tools

.DEFAULT_GOAL := test
include $(wildcard tools/make/*.mk)

# Each live file is a job of its own, and repeats no test for a second release.
# Three jobs keep two cores busy, since each often waits for a host.
LIVE_JOBS := $(patsubst tests/live/test_%.py,live-%,$(shell ls -S tests/live/test_*.py))
# What does not fit into 55 minutes on two slow cores. `make test-all` has it.
LATER_JOBS := $(addprefix live-,awx cluster_encryption gpu_firmware gpu_isolation gpusec_handover image_scan install gpusec_kubernetes log_shipping ssh_mfa luks_firmware \
	luks_keys luks_room luks_root gpu_stack gpu_stack_precompiled vendors gpu_telemetry model_protection undo gpusec_upgrade_kubernetes gpusec_upgrade_slurm)
TOGETHER := $(MAKE) --no-print-directory --jobs=3 --keep-going --output-sync=target

test: packages tools
	@$(TOGETHER) images evidence-tools unit lint workflows
	@$(TOGETHER) --assume-old=images sanity molecule-default witness $(filter-out $(LATER_JOBS),$(LIVE_JOBS))

test-later: images evidence-tools
	@$(TOGETHER) --assume-old=images machines $(LATER_JOBS)

test-all: test
	@$(MAKE) --no-print-directory --keep-going test-later slow offline witness-long luks-all root-disk every-role detection-vm debian-nvidia \
		flavours flavour-machines slurm-vm kernel-machines models-vm

offline: tools
	@$(RUN) pytest -q tests/offline

slow: every-role-image
	@$(LAB) run -- pytest -q $(or $(ARGS),tests/slow)

# One release, since the scenario takes over 20 minutes with no KVM. `make luks` takes as long again, and runs apart.
machines:
	@$(MAKE) --no-print-directory --assume-old=images molecule-strict RELEASES=$(lastword $(RELEASES))

check: tools
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=target lint unit UNIT_WORKERS=2

lint: tools
	@$(RUN) ruff check .
	@$(RUN) ruff format --check .
	@$(RUN) lint-imports --no-cache
	@cd $(COLLECTIONS) && $(RUN) env -u PYTHONPATH mypy --config-file $(CURDIR)/pyproject.toml -p ansible_collections.gpusec.hardening.plugins -p lab -p tools
	@$(RUN) ansible-lint --offline </dev/null
	@$(RUN) antsibull-changelog lint

unit: tools
	@$(RUN) pytest -q --numprocesses=$(UNIT_WORKERS) $(or $(ARGS),tests/unit)

sanity: tools
	@$(RUN) tools/sanity.sh $(ARGS)

live: images $(if $(ARGS),,every-role-image)
	@$(LAB) run -- pytest -q $(or $(ARGS),tests/live)

live-%: images evidence-tools
	@echo "tests/live/test_$*.py" && $(LAB) run -- env GPUSEC_LAB_RELEASES=$(lastword $(RELEASES)) pytest -q --durations=3 tests/live/test_$*.py

molecule: molecule-default molecule-strict

molecule-default: images
	@GPUSEC_LAB_PLAIN=1 $(LAB) run -- molecule test --scenario-name default

molecule-strict: images
	@for release in $(RELEASES); do $(LAB) run -- env GPUSEC_LAB_RELEASE=$$release molecule test --scenario-name strict || exit; done

# One at a time, and a missed target hides no other figure.
bench:
	@$(MAKE) --no-print-directory --jobs=1 --keep-going $(addprefix bench-,audit fleet auditd report roster luks telemetry mesh models feeds)

demo: RELEASES = debian13
demo: images
	@$(LAB) run -- python -m tools.demo

docs: tools
	@$(RUN) python -m tools.reference

lab: images
	@GPUSEC_LAB_PLAIN=1 $(LAB) run -- bash

images: packages tools
	@$(LAB) build $(RELEASES)

packages:
	@mkdir -p $(GPUSEC_CACHE)
	@$(SUDO) tools/install-packages.sh

tools: $(VENV)/installed
	@mkdir -p $(dir $(LINK)) && ln -sfn $(CURDIR) $(LINK)

$(VENV)/installed:
	@echo "Installing the Python tools"
	@$(PYTHON) -m venv $(VENV)
	@$(VENV)/bin/pip install --quiet --requirement requirements-dev.txt 'ansible-core==$(ANSIBLE_CORE).*'
	@touch $@
