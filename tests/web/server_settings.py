"""The product's settings for a real server in a test. The usual hash takes a third of a second for each password."""

from django.conf import global_settings

from kernelscope_web.settings import *  # noqa: F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher", *global_settings.PASSWORD_HASHERS]
