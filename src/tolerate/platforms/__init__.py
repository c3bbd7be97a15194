"""What is known of platforms and well-known components, as data where it can be."""
