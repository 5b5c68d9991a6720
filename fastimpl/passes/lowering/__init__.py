"""From the source stage to what the back end takes: thin pointers, explicit checks and `flow`."""
