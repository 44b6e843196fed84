"""Reductions and scans along dims."""
