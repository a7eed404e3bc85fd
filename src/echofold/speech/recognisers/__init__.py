"""Pretrained recognisers behind one protocol."""
