"""These rules hold in a serving engine, whose user changes settings and not code."""
