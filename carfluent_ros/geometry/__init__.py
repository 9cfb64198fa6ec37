"""The camera model: intrinsics, distortion and extrinsics.

The road frame has its origin on the ground under the ego vehicle: x forward, y left, z up.
"""
