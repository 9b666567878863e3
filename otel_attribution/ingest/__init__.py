"""From files and spans to trees of steps."""
