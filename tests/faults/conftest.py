import tempfile
from pathlib import Path

import pytest

from tests.support.faults import FaultProxy, serving


@pytest.fixture
def proxy(cluster):
    # Not under tmp_path, which is too long for a socket's name.
    with tempfile.TemporaryDirectory() as folder, serving(FaultProxy(cluster, Path(folder))) as proxy:
        yield proxy
