"""The graph passes, and the manager that runs them. `pipeline.py` lists them in order."""
