"""Pure: Kubernetes' own rules, each written once."""
