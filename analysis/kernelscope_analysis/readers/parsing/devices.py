"""Parse what several formats say of a GPU."""


def architecture(major: int, minor: int, is_amd: bool) -> str | None:
    """Return the architecture of a compute capability. AMD's runtime reports one too, in its own numbers."""
    if is_amd:
        return {(9, 0): "gfx90a", (9, 4): "gfx942"}.get((major, minor), f"gfx{major}{minor}0")
    return f"sm_{major}{minor}" if major else None
