"""Campaigns: generated programs, examined by workers, with the results tallied and kept."""
