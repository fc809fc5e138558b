"""A test for each row of the table of cheats in docs/evaluation.md that a CPU can show. Its number is in the name."""
