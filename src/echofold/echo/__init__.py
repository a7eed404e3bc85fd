"""The canceller: its timeline, its alignment and its two interfaces."""
