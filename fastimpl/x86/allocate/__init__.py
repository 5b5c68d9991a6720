"""Where values live: registers, spill slots, and the moves between them."""
