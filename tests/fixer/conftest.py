from tests.frontends.conftest import cli

__all__ = ["cli"]
