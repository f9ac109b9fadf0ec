"""Capture with a camera, labels from it, and calibration of the radar, camera and mount."""
