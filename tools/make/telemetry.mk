.PHONY: bench-telemetry

bench: bench-telemetry

bench-telemetry: RELEASES = debian13
bench-telemetry: images
	@$(LAB) run -- python -m tools.bench_telemetry
