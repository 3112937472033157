"""The command line and the batch runner. Nothing imports this package."""
