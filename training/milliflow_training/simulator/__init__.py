"""Simulated people in simulated rooms, as a stepped-frequency radar sees them.

Training also draws a new point-cloud radar, room and people for each episode:

- Firmware: sparse range-Doppler points, dense range-azimuth points, or the Vayyar's. Some lack
  elevation, Doppler or intensity.
- Settings: 4 to 30 Hz, with 4 to 170 points on a person.
- Mount: 0.7 to 3 m up, and level, tilted or overhead.
- People: 0 to 8, who walk, cross, sit, enter and leave.
- Room: multipath, furniture, fans, curtains, pets and robot vacuums.

The person networks also train on distorted points and lost tracks.
"""
