import pytest

from tests.nodes.harness.cluster import RealCluster
from tests.nodes.harness.images import build_images
from tests.nodes.harness.layout import IMAGES
from tests.nodes.harness.namespaces import Namespaces, unmet_requirement
from tests.nodes.harness.programs import Programs


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    if requirement := unmet_requirement(tmp_path_factory.getbasetemp()):
        pytest.fail(f"The tests on real nodes need {requirement}.", pytrace=False)
    return Programs.fetch()


@pytest.fixture(scope="session")
def running_cluster(programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    build_images(folder / IMAGES, programs)
    with Namespaces(folder, programs) as namespaces:
        yield RealCluster(namespaces)


@pytest.fixture
def nodes(running_cluster):
    """Two healthy real nodes, whose system workloads do not tolerate the lock."""
    running_cluster.reset()
    yield running_cluster
    # Shown if the test has failed.
    print(running_cluster.kubectl("get", "pods", "--output=wide"))
    print(running_cluster.run("kubectl", "logs", "--namespace=kube-system", "deployment/tolerate-guard").stdout)
