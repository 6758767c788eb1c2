from hypothesis import settings
from support.fakes import host  # noqa: F401
from support.site import site  # noqa: F401

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("repeatable")
