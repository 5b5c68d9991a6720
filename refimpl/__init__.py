"""The reference compiler: a stack slot per value and a template per opcode."""
