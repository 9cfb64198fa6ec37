"""The back ends for NVIDIA GPUs. They need torch, so they are imported only when chosen."""
