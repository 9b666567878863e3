"""Build the tree of steps from one trace's parsed spans."""
