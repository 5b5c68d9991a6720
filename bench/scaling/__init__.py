"""Time and memory on functions of 1,000 and of 10,000 instructions."""
