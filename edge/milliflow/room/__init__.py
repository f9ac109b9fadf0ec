"""What outlasts a track, and every policy: the floor, presence, incidents, zones and events."""
