"""Image decoding, cropping, resizing and image health."""
