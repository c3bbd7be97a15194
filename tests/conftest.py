import json
import os
import socket
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.command import Tolerate
from tests.support.corpus import Corpus
from tests.support.objects import flatten, vouching
from tests.support.offline import whole
from tolerate.sandbox import Sandbox, binaries

pytest_plugins = ["tests.support.registry"]


@pytest.fixture(scope="session")
def closed_port():
    """A loopback port that is ours and refuses every connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture(scope="session", autouse=True)
def no_real_accounts(tmp_path_factory, closed_port):
    """Hide the user's cluster and AWS account. With no kubeconfig at all, kubectl would try port 8080."""
    folder = tmp_path_factory.mktemp("accounts")
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "nowhere",
        "contexts": [{"name": "nowhere", "context": {"cluster": "nowhere"}}],
        "clusters": [{"name": "nowhere", "cluster": {"server": f"http://127.0.0.1:{closed_port}"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    settings = {
        "KUBECONFIG": folder / "kubeconfig",
        "KUBECACHEDIR": folder / "kubectl-cache",
        "KUBERC": "off",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed_port}",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "KUBERNETES_", "HELM_KUBE")):
                patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, str(value))
        yield


@pytest.fixture(scope="session")
def _plain_cluster():
    with Sandbox() as box:
        yield Cluster(box)


@pytest.fixture(scope="session")
def _policy_cluster():
    with Sandbox(admission_policies=True) as box:
        yield Cluster(box)


@pytest.fixture
def cluster(_plain_cluster):
    """An empty real cluster."""
    yield _plain_cluster
    _plain_cluster.wipe()


@pytest.fixture
def policy_cluster(_policy_cluster):
    """An empty real cluster that serves MutatingAdmissionPolicy."""
    yield _policy_cluster
    _policy_cluster.wipe()


@pytest.fixture
def vouched(request):
    """Something vouches for the namespace `default` of the test's cluster, if it has one."""
    for name in {"cluster", "policy_cluster"}.intersection(request.fixturenames):
        request.getfixturevalue(name).create(vouching("default"), settle=False)


@pytest.fixture
def tolerate(request):
    """The executable, aimed at the test's cluster. A test that has none gets a closed port."""
    for name in ("policy_cluster", "cluster"):
        if name in request.fixturenames:
            return request.getfixturevalue(name).tolerate
    return Tolerate()


@pytest.fixture
def kubectl_on_path(monkeypatch):
    """A real kubectl, for tests that need one but no cluster."""
    monkeypatch.setenv("PATH", str(binaries.control_plane()), prepend=os.pathsep)


@pytest.fixture
def dump(tmp_path):
    """Write manifests, and lists of them, to a file for `-f`. See `whole` for what `complete` says."""

    def write(*objects, name="dump.json", complete=True):
        path = tmp_path / name
        path.write_text(
            json.dumps(
                {"apiVersion": "v1", "kind": "List", "items": whole(objects) if complete else [*flatten(objects)]}
            )
        )
        return path

    return write


@pytest.fixture(scope="session")
def shared():
    """Other projects' data, kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("There is no ../shared folder beside the repository.")
    return folder


@pytest.fixture(scope="session")
def corpus(shared):
    return Corpus(shared / "corpus")
