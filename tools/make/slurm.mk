# Outside `make test`: a Slurm node as a virtual machine.
.PHONY: slurm-vm

slurm-vm: images
	@$(LAB) run -- pytest -q $(or $(ARGS),tests/vm/test_slurm_node.py)
