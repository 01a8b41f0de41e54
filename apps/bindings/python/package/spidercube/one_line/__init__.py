"""`map`, `map_sum` and `Pool`, which docs/one-line.md describes."""
