"""S'More's data, simulator, losses and scores."""
