import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tolerate.kube.errors import TolerateError
from tolerate.sandbox import binaries


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_a_half_finished_fetch_is_redone_once_however_many_ask(monkeypatch):
    fetches = []

    async def fetch(specs, prefix, downloads):
        fetches.append(specs)
        (prefix / "bin").mkdir(parents=True)
        await asyncio.sleep(0.1)
        if len(fetches) == 1:
            raise ConnectionError("cut off")
        (prefix / "bin" / "helm").touch()

    monkeypatch.setattr(binaries, "_fetch", fetch)
    with pytest.raises(TolerateError, match=r"Cannot fetch helm-4 from conda-forge .*: cut off"):
        binaries.program("helm", "4")
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda _: binaries.program("helm", "4").exists(), range(3)))
    assert fetches == [["helm 4.*"]] * 2


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(TolerateError, match=r"kubectl-tolerate\[sandbox\]"):
        binaries.program("helm", "4")


def test_incomplete_assets_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    with pytest.raises(TolerateError, match="lacks etcd, kube-apiserver"):
        binaries.control_plane()
