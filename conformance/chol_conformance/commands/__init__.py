"""The subcommands of `chol-conformance`, one module each."""
