"""The MCAP format: writing, rotation and replay."""
