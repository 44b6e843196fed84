"""The primitives, a file per family, with functions that call them on values."""
