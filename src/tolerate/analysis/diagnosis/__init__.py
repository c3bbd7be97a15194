"""What is wrong, or at risk, in the cluster as it stands."""
