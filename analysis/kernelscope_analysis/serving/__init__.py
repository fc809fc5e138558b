"""Recognise a program that serves a language model, and split its run into prefill, mixed and decode steps."""
