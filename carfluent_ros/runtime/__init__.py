"""The model bundle, and the back ends that run its graphs."""
