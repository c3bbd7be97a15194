"""What a taint or a change of node pools will do."""
