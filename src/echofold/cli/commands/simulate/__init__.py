"""Make simulated responses and recordings."""
