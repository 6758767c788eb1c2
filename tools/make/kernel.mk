.PHONY: advisories bench-feeds kernel-machines

# The only target that downloads from the feeds' publishers.
FEEDS ?= nvidia go
advisories: tools
	@$(RUN) python -m tools.advisories $(FEEDS)

bench-feeds: tools
	@$(RUN) python -m tools.bench.feeds

# Outside `make test`: each file takes a virtual machine of its own.
kernel-machines: packages tools
	@$(LAB) build debian13 --addon kernel
	@$(LAB) run -- pytest -q $(or $(ARGS),tests/vm/test_kernel_hardening.py tests/vm/test_kernel_upgrade.py tests/vm/test_undo.py)
