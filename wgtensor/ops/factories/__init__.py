"""Ops that make a tensor from data, a size or a random generator."""
