# The oldest and the newest ansible-core, and the oldest Python of a host, for tests/live/test_install.py. Each needs a
# Python of its own, which comes from conda-forge where micromamba is at hand.
CORES := oldest-core newest-core oldest-python
PYTHON_FOR_oldest-core := 3.10
PYTHON_FOR_newest-core := 3.13
PYTHON_FOR_oldest-python := 3.9
PIP_FOR_oldest-core := ansible-core==2.16.*
PIP_FOR_newest-core := ansible-core==2.22.*
CORES_FOLDER := $(GPUSEC_CACHE)/cores-$(shell cksum < tools/make/cores.mk | cut -d' ' -f1)

ifneq ($(shell command -v micromamba),)
export GPUSEC_CORES := $(CORES_FOLDER)
live live-install: $(CORES:%=$(CORES_FOLDER)/%/installed)
endif

$(CORES_FOLDER)/%/installed: | $(VENV)/installed
	@echo "Installing the $(subst -, ,$*)"
	@rm -rf $(@D)
	@$(FROM_CONDA_FORGE) --prefix $(@D) python=$(PYTHON_FOR_$*) >/dev/null
	@$(if $(PIP_FOR_$*),$(VENV)/bin/pip --quiet --python $(@D)/bin/python install --root-user-action=ignore '$(PIP_FOR_$*)')
	@touch $@
