"""Simulated rooms, devices and calls, for the demo, the benchmarks and training."""
