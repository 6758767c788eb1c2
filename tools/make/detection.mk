# Outside `make test`: it takes a virtual machine of its own.
.PHONY: detection-vm
detection-vm: packages tools
	@$(LAB) build debian13 --addon detection-vm
	@$(LAB) run -- pytest -q -s tests/vm/test_intrusion_detection.py
