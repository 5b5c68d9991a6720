"""The tracing tier: hot loops are recorded one path at a time, and compiled as traces."""
