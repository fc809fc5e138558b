"""Folders that take seconds to fill. One of pytest's workers fills each, and tests get copies."""

import fcntl
import os
import shutil
from pathlib import Path

FOLDER_VARIABLE = "TEST_TEMPLATES"


def copy_template(fill, destination):
    """`fill` is called with an empty folder, once in a run of the tests."""
    template = Path(os.environ[FOLDER_VARIABLE], fill.__name__)
    with template.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not template.exists():
            (draft := template.with_suffix(".draft")).mkdir()
            fill(draft)
            draft.rename(template)
    shutil.copytree(template, destination, dirs_exist_ok=True)
