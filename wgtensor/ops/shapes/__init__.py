"""Ops that view or rearrange elements, and compute nothing."""
