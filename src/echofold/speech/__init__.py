"""Directional speech recognition: beams, the separator and the recognisers."""
