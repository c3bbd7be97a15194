"""What can go wrong in a change of node pools, besides pods that find no place. A module for each check."""
