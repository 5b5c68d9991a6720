"""From typed instances to a decision tree of Python."""
