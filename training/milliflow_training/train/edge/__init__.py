"""How the `edge` network is trained and exported."""
