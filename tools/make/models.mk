# Outside `make test`: audit rules and the kernel's WireGuard need a virtual machine.
.PHONY: models-vm bench-models

models-vm bench-models: RELEASES = debian13
models-vm: images
	@$(LAB) run -- pytest -q $(or $(ARGS),tests/vm/test_model_protection.py)

bench-models: images
	@$(LAB) run -- python -m tools.bench.models
