"""From a recipe and datasets to trained weights."""
