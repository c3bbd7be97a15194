"""EC2 instance types: their labels, and what a node of each has left for pods."""

import csv
import math
import re
from functools import cache
from importlib.resources import files

import msgspec

from tolerate.kube.base import Labels, Quantity, Struct
from tolerate.kube.nodes import ARCH, INSTANCE_TYPE
from tolerate.scheduler.resources import ONE, Amounts, amounts, thousandths

# Karpenter's labels for an instance type's traits are these, after this prefix.
TRAIT = "karpenter.k8s.aws/instance-"
TRAITS = (
    *("family", "category", "generation", "size", "cpu", "cpu-manufacturer", "memory", "hypervisor", "local-nvme"),
    *("gpu-manufacturer", "gpu-name", "gpu-count", "gpu-memory"),
    *("accelerator-manufacturer", "accelerator-name", "accelerator-count"),
)
DEVICES = {
    "nvidia": "nvidia.com/gpu",
    "amd": "amd.com/gpu",
    "habana": "habana.ai/gaudi",
    "aws": "aws.amazon.com/neuron",
}
_MEBIBYTE, _GIBIBYTE = 2**20 * ONE, 2**30 * ONE
# The thousandths of each core that the kubelet keeps, and of any further one.
_CPU_RESERVED, _CPU_RESERVED_BEYOND = (60, 10, 5, 5), 2.5
_VM_OVERHEAD = 0.075


class Kubelet(Struct, frozen=True):
    """The settings that change what a node has left."""

    max_pods: int | None = None
    pods_per_core: int | None = None
    kube_reserved: dict[str, Quantity] | None = None
    system_reserved: dict[str, Quantity] | None = None
    eviction_hard: dict[str, str] | None = None


class InstanceType(Struct, frozen=True):
    """A row of `instance_types.csv`. One that is not listed has only its name."""

    name: str
    cpu_maker: str = ""
    vcpus: int = 0
    mebibytes: int = 0
    # As many as its network interfaces have addresses for.
    pods: int = 0
    hypervisor: str = ""
    nvme: int = 0
    efa: int = 0
    device_maker: str = ""
    device: str = ""
    devices: int = 0
    device_mebibytes: int = 0
    neuron_cores: int = 0

    @property
    def labels(self) -> Labels:
        family, _, size = self.name.partition(".")
        parts = re.match(r"([a-z]+)-?(\d*)", family)
        traits: dict[str, object] = {
            "family": family, "category": parts and parts[1], "generation": parts and parts[2], "size": size,
            "cpu": self.vcpus, "cpu-manufacturer": self.cpu_maker, "memory": self.mebibytes,
            "hypervisor": self.hypervisor, "local-nvme": self.nvme, "gpu-memory": self.device_mebibytes,
        }  # fmt: skip
        kind = "accelerator" if self.neuron_cores else "gpu"
        traits |= {
            f"{kind}-manufacturer": self.device_maker,
            f"{kind}-name": self.device,
            f"{kind}-count": self.devices,
        }
        arm = self.cpu_maker == "aws" if self.cpu_maker else re.match(r"a1$|[a-z]+\d+g", family)
        own = {INSTANCE_TYPE: self.name, ARCH: "arm64" if arm else "amd64"} if self.name else {}
        return own | {TRAIT + name: str(value) for name, value in traits.items() if value}

    @property
    def price_rank(self) -> tuple[float, int]:
        """Prices are not known, but they follow size, and the old generations and the special families cost more."""
        family = self.name.partition(".")[0]
        size = self.vcpus + self.mebibytes / 8192 + 16 * bool(self.device) * max(self.devices, 1)
        return size * (2 if self.hypervisor == "xen" or len(family) > 3 else 1), len(family)

    def capacity(self, kubelet: Kubelet, disk: int) -> Amounts:
        """`disk` is the root volume's size in GiB."""
        memory = self.mebibytes - 64 * (self.cpu_maker == "aws")
        pods = kubelet.max_pods or self.pods
        counts = {
            "cpu": self.vcpus,
            "pods": min(pods, (kubelet.pods_per_core or pods) * self.vcpus),
            DEVICES.get(self.device_maker, self.device_maker): self.devices,
            "aws.amazon.com/neuroncore": self.neuron_cores,
            "vpc.amazonaws.com/efa": self.efa,
        }
        sizes = {
            "memory": (memory - math.ceil(memory * _VM_OVERHEAD)) * _MEBIBYTE,
            "ephemeral-storage": disk * _GIBIBYTE,
        }
        return sizes | {name: number * ONE for name, number in counts.items() if number}

    def allocatable(self, kubelet: Kubelet, disk: int) -> Amounts:
        """Karpenter's own estimate, for Amazon Linux."""
        capacity, beyond = self.capacity(kubelet, disk), max(self.vcpus - len(_CPU_RESERVED), 0)
        reserved = {
            "cpu": sum(_CPU_RESERVED[: self.vcpus]) + int(beyond * _CPU_RESERVED_BEYOND),
            "memory": (255 + 11 * self.pods) * _MEBIBYTE,
            "ephemeral-storage": _GIBIBYTE,
        } | amounts(kubelet.kube_reserved or {})
        thresholds = {"memory.available": "100Mi", "nodefs.available": "10%"} | (kubelet.eviction_hard or {})
        eviction = {
            "memory": _threshold(thresholds["memory.available"], capacity["memory"]),
            "ephemeral-storage": _threshold(thresholds["nodefs.available"], capacity["ephemeral-storage"]),
        }
        kept = (reserved, amounts(kubelet.system_reserved or {}), eviction)
        return {name: amount - sum(each.get(name, 0) for each in kept) for name, amount in capacity.items()}


def _threshold(text: str, capacity: int) -> int:
    return thousandths(text[:-1]) * capacity // (100 * ONE) if text.endswith("%") else thousandths(text)


@cache
def instance_types() -> dict[str, InstanceType]:
    _credit, *lines = (files(__package__) / "instance_types.csv").read_text("utf-8").splitlines()
    rows = [{name: value for name, value in row.items() if value} for row in csv.DictReader(lines)]
    return {each.name: each for each in msgspec.convert(rows, list[InstanceType], strict=False)}
