from tests.checker.sessions import forking, spawning, start  # noqa: F401
