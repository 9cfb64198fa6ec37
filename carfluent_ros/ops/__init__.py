"""Batched numerical operations: boxes, non-maximum suppression and the Kalman filter."""
