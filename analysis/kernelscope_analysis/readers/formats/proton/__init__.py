"""Readers of the profiles of Proton, which comes with Triton."""
