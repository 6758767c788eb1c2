.PHONY: bench-audit bench-fleet bench-auditd

bench-audit: RELEASES = debian13
bench-fleet bench-auditd: RELEASES = debian12
bench-audit bench-fleet bench-auditd: bench-%: images
	@GPUSEC_LAB_PLAIN=1 $(LAB) run -- python -m tools.bench.$*
