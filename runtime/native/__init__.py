"""Running an image on the real processor."""
