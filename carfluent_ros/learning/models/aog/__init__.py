"""The spatial-temporal And-Or graph: scoring, proposals, belief propagation and the HMMs."""
