"""The adapter protocol: JSON lines to another implementation of the IR, and back."""
