"""What the commands that prove share."""
