"""Running an image in unicorn."""
