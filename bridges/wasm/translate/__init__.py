"""From a validated module to the safe subset of the IR."""
