"""Training the segmenter: its masks' teacher, its network and its trees."""
