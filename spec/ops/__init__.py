"""The opcode table: one declarative record per operation."""
