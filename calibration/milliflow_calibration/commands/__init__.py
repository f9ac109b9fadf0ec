"""The subcommands that this package adds."""
