"""Audio as it comes and goes: files, checks, resampling and the streaming STFT."""
