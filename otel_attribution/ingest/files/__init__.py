"""Read the files that users bring: traces, labels and episodes."""
