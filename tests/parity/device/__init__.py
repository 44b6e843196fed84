"""Tests of the PyTorch device."""
