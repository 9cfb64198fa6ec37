"""The inputs of the And-Or graph. `learning.models.aog` defines the graph itself."""
