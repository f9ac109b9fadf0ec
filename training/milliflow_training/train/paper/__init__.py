"""How the `paper` networks are trained and exported."""
