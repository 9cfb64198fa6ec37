"""Monocular 3D poses and door zones, in the road frame."""
