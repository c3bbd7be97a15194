import pytest


@pytest.fixture
def fix(tolerate):
    return lambda *more: tolerate("fix", "sunk", "--yes", "-o", "json", *more)
