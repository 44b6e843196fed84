"""Sorting and searching, and the ops that are built on them."""
