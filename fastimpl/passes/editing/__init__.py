"""Edits that several passes share. Each leaves the graph valid."""
