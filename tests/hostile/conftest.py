import json

import pytest

from tests.support import objects as o
from tolerate.sources.kinds import DUMP_COMMAND

TENANT = "shop"


@pytest.fixture
def as_tenant(cluster):
    """Creates objects in `shop` with no more than the `edit` role."""
    binding = o.manifest(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        f"{TENANT}/tenant",
        role_ref={"kind": "ClusterRole", "name": "system:aggregate-to-edit"},
        subjects=[{"kind": "User", "name": "tenant"}],
    )
    cluster.create(binding)
    asking = ("auth", "can-i", "create", "pods", "-n", TENANT, "--as", "tenant")
    cluster.wait_until(lambda: cluster.kubectl(*asking, check=False).code == 0)

    def create(*objects):
        cluster.kubectl("create", "--as", "tenant", "-f", "-", stdin="\n".join(map(json.dumps, o.flatten(objects))))

    return create


@pytest.fixture
def kubectl_dump(cluster, tmp_path):
    def write(form="json"):
        path = tmp_path / f"cluster.{form}"
        path.write_text(cluster.kubectl(*DUMP_COMMAND.split()[1:-1], form).stdout)
        return path

    return write
