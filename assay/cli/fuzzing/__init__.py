"""The commands of a campaign: `gen`, `fuzz`, `reduce` and `replay`."""
