"""The torch definitions of the models, which training calls and the bundle's graphs export."""
