"""The x86-64 back end: backward assembly of placed code, and linking into an image."""
