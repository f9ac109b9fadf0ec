"""From a table of points to frames, whichever kind of file held the table."""
