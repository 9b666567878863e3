"""Text as words, values and vectors."""
