"""What the three exporters share."""
