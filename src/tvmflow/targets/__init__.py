"""What to build for."""
