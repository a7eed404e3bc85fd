"""Training. Only this package needs PyTorch."""
