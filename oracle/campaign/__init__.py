"""Campaigns: generated programs, examined by workers, with the results counted and kept."""
