"""Run from the checkout as `python -m benchmarks.NAME`. docs/benchmarks.md has the figures."""
