"""The well-known label keys that several rules go by."""

ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"

COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
NODE_GROUP = "eks.amazonaws.com/nodegroup"
EKSCTL_GROUP = "alpha.eksctl.io/nodegroup-name"
NODE_POOL = "karpenter.sh/nodepool"
NODESET_LABEL = "sunk.coreweave.com/nodeset"
# The labels by which platforms name a pool of nodes.
POOL_LABELS = (NODE_GROUP, NODE_POOL, "cloud.google.com/gke-nodepool", "agentpool", NODESET_LABEL)

TEMPLATE_HASH = "pod-template-hash"
