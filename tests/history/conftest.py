from tests.history.stores import url  # noqa: F401
