"""The decompositions that are made of reflections and rotations: QR, eigenvalues and the SVD."""
