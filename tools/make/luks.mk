.PHONY: luks luks-all bench-luks

luks: images
	@for release in $(RELEASES); do $(LAB) run -- env GPUSEC_LAB_RELEASE=$$release pytest -q $(or $(ARGS),tests/vm/test_luks.py) || exit; done

luks-all: export GPUSEC_LUKS_ALL = 1
luks-all: luks

bench-luks: RELEASES = debian12
bench-luks: images
	@$(LAB) run -- python -m tools.bench.luks
