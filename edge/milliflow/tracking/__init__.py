"""Finding people in a cloud, and following them from frame to frame."""
