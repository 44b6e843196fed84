"""Runs PyTorch's OpInfo samples on both libraries and compares the results."""
