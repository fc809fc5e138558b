"""Judges folders of tasks and candidates: it pairs them, keeps each verdict as it comes, and uses every GPU."""
