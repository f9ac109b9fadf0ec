"""Training the detector, which finds the people in a whole scene."""
