"""Plan to cluster: guarded patches, rollouts and field ownership."""
