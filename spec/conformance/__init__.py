"""The conformance suite: cases that hold any implementation to the language reference."""
