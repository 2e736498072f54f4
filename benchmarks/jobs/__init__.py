"""Programs as their users write them. Each `job(device)` returns a few numbers to compare."""
