"""One module for each subcommand; its `command` is found by the module's name."""
