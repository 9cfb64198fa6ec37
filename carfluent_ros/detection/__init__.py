"""The Faster R-CNN cascade that finds vehicles."""
