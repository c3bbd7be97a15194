"""The cluster's state: roles, owners, taint classes, health and history, each decided once."""
