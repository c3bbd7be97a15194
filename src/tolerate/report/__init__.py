"""Result to text or JSON."""
