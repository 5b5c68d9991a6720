"""From bytes to a validated module. Nothing here knows the IR, beyond its names for the number types."""
