"""Networks built from YAML, their heads, and checkpoints."""
