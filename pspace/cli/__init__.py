"""The `pspace` command: `main`, the subcommands in `commands`, and what they share."""
