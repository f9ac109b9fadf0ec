"""Scene flow and trajectories fitted to the clouds themselves, with no labels."""
