import pytest

from tests.support.checked import checker


@pytest.fixture
def check(dump):
    return checker(dump)
