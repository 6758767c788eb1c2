.PHONY: bench-roster

bench-roster: RELEASES = debian13
bench-roster: images
	@GPUSEC_LAB_PLAIN=1 $(LAB) run -- python -m tools.bench.roster
