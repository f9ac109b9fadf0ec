"""`milliflow teach`: new activities from labelled clips, as a classifier added to a bundle."""
