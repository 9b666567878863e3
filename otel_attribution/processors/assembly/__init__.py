"""Hold spans by trace, and decide when each is exported."""
