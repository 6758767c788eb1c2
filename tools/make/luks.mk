.PHONY: luks luks-all root-disk bench-luks

luks: images
	@for release in $(RELEASES); do $(LAB) run -- env GPUSEC_LAB_RELEASE=$$release pytest -q $(or $(ARGS),tests/vm/test_luks.py) || exit; done

luks-all: export GPUSEC_LUKS_ALL = 1
luks-all: luks

root-disk: images
	@$(LAB) build debian12 --addon root-initramfs-tools
	@$(LAB) build debian13 --addon root-dracut
	@$(LAB) run -- pytest -q $(or $(ARGS),tests/vm/test_root_disk.py)

bench-luks: RELEASES = debian12
bench-luks: images
	@$(LAB) run -- python -m tools.bench.luks
