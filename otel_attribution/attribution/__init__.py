"""Which step is at fault, and which steps only show its symptoms."""
