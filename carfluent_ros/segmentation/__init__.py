"""Part segmentation: landmark trees with segment appearance consistency (SAC)."""
