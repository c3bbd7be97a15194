import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.faults import FaultProxy, serving


@contextmanager
def in_front_of(cluster):
    # Not under tmp_path, which is too long for a socket's name.
    with tempfile.TemporaryDirectory() as folder, serving(FaultProxy(cluster, Path(folder))) as proxy:
        yield proxy


@pytest.fixture
def proxy(cluster):
    with in_front_of(cluster) as proxy:
        yield proxy


@pytest.fixture
def policy_proxy(policy_cluster):
    with in_front_of(policy_cluster) as proxy:
        yield proxy
