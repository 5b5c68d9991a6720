"""The stated limits on input and on a run. Each is well above real use."""

FILE_BYTES = 64 << 20
LITERAL_CHARS = 1200  # the exact decimal form of any f64 fits
NAME_CHARS = 4096
NESTING = 64  # of records, debug expressions, rule patterns and JSON
SPACES = 1024
SPACE_BYTES = 1 << 32
TOTAL_BYTES = 1 << 36  # every space at its `max`, and every global
GLOBAL_BYTES = 1 << 28
SLOT_BYTES = 1 << 24
FRAME_BYTES = 1 << 28  # the slots of one function together

# The interpreter traps `stack` beyond either of these.
CALL_DEPTH = 100_000
STACK_BYTES = 1 << 28  # for the slots of all frames, and as much again for their values
