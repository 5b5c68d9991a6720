"""The IR and its meaning. Needs only the standard library."""
