"""The one error type."""


class EchofoldError(ValueError):
    """Something is wrong with the audio, a file or an option. The message names the cause."""
