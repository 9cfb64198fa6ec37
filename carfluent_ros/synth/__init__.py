"""Rendered stills and clips with exact labels. Needs Blender's `bpy` (the `synth` extra)."""
