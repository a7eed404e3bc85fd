"""Identified acoustic paths, and what is built from them."""
