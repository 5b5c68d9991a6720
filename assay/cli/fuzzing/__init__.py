"""What `gen`, `fuzz`, `reduce` and `replay` share."""
