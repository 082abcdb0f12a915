"""One module per subcommand. Each defers its heavy imports, so that `--help` is instant."""
