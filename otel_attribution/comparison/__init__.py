"""What became more or less common between two windows of runs, and since when."""
