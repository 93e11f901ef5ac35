"""Speed and memory. docs/speed.md holds the results."""
