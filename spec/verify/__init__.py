"""The verifier. What it accepts, every engine must be able to take."""
