"""Benchmarks. Each is a script, `python -m bench.NAME`, that reports ratios measured side by side."""
