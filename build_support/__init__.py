"""Builds cgpu. Shipped in the source distribution, never installed."""
