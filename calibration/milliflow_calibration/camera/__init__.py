"""From a RealSense's images to skeletons."""
