"""From a stopped program to a trace in the buffer."""
