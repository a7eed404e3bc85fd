"""Adaptive filters, one a file."""
