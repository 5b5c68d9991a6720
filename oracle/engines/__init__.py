"""Everything that can be held to the specification, and the machines that run compiled code."""
