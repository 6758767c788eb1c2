.PHONY: witness witness-long

witness: images
	@$(LAB) run -- pytest -q tests/witness $(ARGS)

witness-long: images
	@$(LAB) run -- env GPUSEC_WITNESS_SEEDS=1-500 pytest -q tests/witness $(ARGS)
