"""Ways to see what the device does."""
