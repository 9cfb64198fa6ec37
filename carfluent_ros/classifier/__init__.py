"""The paper's classifier of whole clips: descriptors, their encoding, and one-vs-rest SVMs."""
