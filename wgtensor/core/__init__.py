"""`Primitive`, and `bind`, which hands each call to the innermost transform. No single op."""
