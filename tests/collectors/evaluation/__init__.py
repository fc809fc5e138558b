"""A package, so that the `judge` fixture ends with this folder's tests."""
