"""Find what holds GPU memory, why it ran out, and what would lower its peak.

snapshot or trace ─▶ History ─ steps, categories, leaks ─▶ Usage ─ replay, fixes, batch ─▶ predicted peaks
"""
