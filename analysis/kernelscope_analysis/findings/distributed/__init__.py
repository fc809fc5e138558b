"""These rules find what holds up a job on several GPUs."""
