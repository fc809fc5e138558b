"""Readers of the profiles that XLA writes for JAX, TensorFlow and PyTorch/XLA."""
