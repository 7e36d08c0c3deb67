"""The subcommands of `chol-wheels`, one module each."""
