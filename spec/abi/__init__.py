"""The machine-code contract that both compilers and both machines share."""
