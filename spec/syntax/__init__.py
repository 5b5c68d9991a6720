"""A module whose names are not yet resolved. The text and JSON readers both make one."""
