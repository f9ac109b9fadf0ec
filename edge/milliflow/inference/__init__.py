"""A person's points to network inputs and outputs, batched over people."""
