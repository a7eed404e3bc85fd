"""Removes the echo that the linear filter leaves, and hears whether the local person speaks."""
