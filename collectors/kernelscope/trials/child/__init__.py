"""What runs in a trial's process. It needs only the standard library and torch."""

SEVERAL_PROCESSES = "It uses PyTorch's models or loaders in several processes. Have it run in one."
