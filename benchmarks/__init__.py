"""Measurements that `leveret bench` cannot express. Run `python -m benchmarks --help`."""
