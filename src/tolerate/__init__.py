"""Keep a Kubernetes cluster's system pods alive when its nodes are tainted or replaced."""
