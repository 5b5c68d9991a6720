"""What stands behind the names that `assay` exports."""
