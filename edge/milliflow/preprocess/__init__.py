"""The front end: mount, region, frame clock, merging and subsampling."""
