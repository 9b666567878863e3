"""Ways in besides the span processor: one line, zero code, and the gateway."""
