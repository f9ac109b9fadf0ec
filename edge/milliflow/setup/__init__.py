"""Finding a radar's mount from a walk, and checking the installation."""
