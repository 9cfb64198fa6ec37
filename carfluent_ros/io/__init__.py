"""Images, videos, and result and label files."""
