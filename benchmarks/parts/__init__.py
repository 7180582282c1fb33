"""The parts of the benchmark. Each has a `run` that measures, and prints its tables."""
