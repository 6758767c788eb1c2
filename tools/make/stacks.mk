# Outside `make test`: it builds NVIDIA's real kernel modules.
.PHONY: debian-nvidia
debian-nvidia: packages tools
	@$(LAB) build debian12 --addon nvidia-debian
	@$(LAB) run -- pytest -q -s tests/vm/test_debian_nvidia.py
