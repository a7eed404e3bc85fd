"""Words, and the files that hold them."""
