"""The subcommands of `chol`, one module each."""
