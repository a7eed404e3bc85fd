"""The streaming Emformer transducer of Lin et al. (Interspeech 2025), section 3.2."""
