"""From pictures to faces, on any runtime."""
