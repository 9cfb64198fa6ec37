"""Following vehicles from frame to frame."""
