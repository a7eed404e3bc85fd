"""Priors: decoders of responses, and their file."""
