"""A module for each subject. A check declares its codes and the kinds that it reads."""
