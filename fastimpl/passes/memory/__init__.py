"""Passes over memory: slot promotion, load forwarding and dead stores."""
