"""The front end: sweep to frame, mount, region, frame clock, merging and subsampling."""
