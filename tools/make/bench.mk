.PHONY: bench-audit bench-fleet bench-auditd bench-telemetry bench-mesh every-role every-role-image

bench-audit bench-telemetry bench-mesh: RELEASES = debian13
bench-audit: every-role-image
bench-fleet bench-auditd: RELEASES = debian12
bench-audit bench-fleet bench-auditd bench-telemetry bench-mesh: bench-%: images
	@GPUSEC_LAB_PLAIN=1 $(LAB) run -- python -m tools.bench.$*

live-undo: every-role-image

every-role-image: images
	@$(LAB) build debian13 --addon every-role

# Outside `make test`: it takes a virtual machine of its own.
every-role: every-role-image
	@$(LAB) run -- pytest -q $(or $(ARGS),tests/vm/test_every_role.py)
