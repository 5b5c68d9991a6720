"""The text form: reading, printing and formatting `.air`."""
