"""Changes to the nodes, and what Kubernetes does about them."""
