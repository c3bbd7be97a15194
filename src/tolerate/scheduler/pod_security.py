"""Mirrors Pod Security admission, for the controls that pods commonly fail."""

from collections.abc import Iterator

from tolerate.kube.base import Labels
from tolerate.kube.pods import Capabilities, PodSpec, SecurityContext

_BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP"),
    *("SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}


def enforced_level(namespace: Labels) -> str:
    return namespace.get("pod-security.kubernetes.io/enforce", "privileged")


def security_violations(spec: PodSpec, level: str) -> Iterator[str]:
    """The controls of that level which the pod fails."""
    if level not in ("baseline", "restricted"):
        return
    containers, shared = (*spec.init_containers, *spec.containers), spec.security_context or SecurityContext()
    contexts = [each.security_context or SecurityContext() for each in containers]
    capabilities = [each.capabilities or Capabilities() for each in contexts]
    profiles = [each.seccomp_profile or shared.seccomp_profile for each in contexts]
    added = {name for each in capabilities for name in each.add}
    failed = {
        "host namespaces": spec.host_network or spec.host_pid or spec.host_ipc,
        "privileged": any(each.privileged for each in contexts),
        "hostPath volumes": any(volume.host_path for volume in spec.volumes),
        "hostPort": any(port.host_port for each in containers for port in each.ports),
        "capabilities": not added <= _BASELINE_CAPABILITIES,
        "seccompProfile": any(profile and profile.type == "Unconfined" for profile in profiles),
    }
    if level == "restricted":
        non_root = (
            shared.run_as_non_root if each.run_as_non_root is None else each.run_as_non_root for each in contexts
        )
        failed["allowPrivilegeEscalation"] = any(each.allow_privilege_escalation for each in contexts)
        failed["runAsNonRoot"] = not all(non_root) or any(each.run_as_user == 0 for each in (shared, *contexts))
        failed["capabilities"] = not (added <= {"NET_BIND_SERVICE"} and all("ALL" in c.drop for c in capabilities))
        failed["seccompProfile"] |= not all(profiles)
    yield from (control for control, fails in failed.items() if fails)
