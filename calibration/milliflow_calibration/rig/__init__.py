"""Where the camera is, and how late, as the radar sees it."""
