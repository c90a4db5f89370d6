"""The fault harness: `python -m benchmarks.faults`. docs/reliability.md describes it."""
