"""Run the experiments of a paper."""
