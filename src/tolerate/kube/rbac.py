"""Who holds rights across the cluster. Only an administrator can grant those."""

from tolerate.kube.base import Object, Ref, Struct


class Subject(Struct, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""

    @property
    def service_account(self) -> Ref | None:
        """The one account that it names, also by that account's user name. A group names none."""
        match self.kind, self.name.split(":"):
            case "ServiceAccount", _:
                return Ref("ServiceAccount", self.namespace, self.name)
            case "User", ["system", "serviceaccount", namespace, name]:
                return Ref("ServiceAccount", namespace, name)
        return None


class ClusterRoleBinding(Object, frozen=True):
    API, PLURAL, NAMESPACED = "rbac.authorization.k8s.io/v1", "clusterrolebindings", False

    subjects: tuple[Subject, ...] = ()
