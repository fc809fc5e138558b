"""The product's settings on a throwaway data folder. `DATABASE_URL` still picks the database."""

import atexit
import os
import shutil
import tempfile

_folder = tempfile.mkdtemp(prefix="kernelscope-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
os.environ["KERNELSCOPE_DATA_DIR"] = _folder
for _name in ("REDIS_URL", "KERNELSCOPE_S3_BUCKET", "KERNELSCOPE_URL", "KERNELSCOPE_TOKEN"):
    os.environ.pop(_name, None)

from kernelscope_web.settings import *  # noqa: E402, F403
from kernelscope_web.settings import DATABASES  # noqa: E402

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test client would begin by listing every static file
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, because a job's lease is renewed over a second connection.
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
