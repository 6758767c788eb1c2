# Outside `make test`: Debian made like Ubuntu and like Enterprise Linux, and an emulated aarch64 machine.
.PHONY: flavours flavour-images flavour-machines arm-image own-image vendors

flavour-images: packages tools $(CORES_FOLDER)/oldest-python/installed
	@$(LAB) build debian13 --addon ubuntu-like-cloud --addon el-like --addon own-kernel
	@$(LAB) build testing --addon ubuntu-like-newest

# Debian's packages for arm64 are set up under qemu-user, which binfmt_misc starts for them.
arm-image: tools
	@$(SUDO) tools/install-packages.sh qemu-system-arm qemu-user-static binfmt-support arch-test
	@arch-test arm64 >/dev/null || $(SUDO) update-binfmts --enable qemu-aarch64
	@$(LAB) build debian13-arm64 --addon arm

flavours: flavour-images
	@$(LAB) run -- pytest -q $(or $(ARGS),tests/flavours)

flavour-machines: flavour-images arm-image
	@$(LAB) run -- pytest -q $(or $(ARGS),$(addprefix tests/vm/test_,own_kernel.py apparmor.py selinux.py arm.py))

own-image: packages tools
	@test -n "$$GPUSEC_LAB_IMAGE" || { echo "Set GPUSEC_LAB_IMAGE: see docs/testing.md"; exit 1; }
	@$(LAB) run -- pytest -q tests/flavours/test_own_image.py

vendors: tools
	@$(RUN) python -m tools.vendors $(ARGS)
