"""Test the edges of a graph: repair an error in a recorded run, replay, and see what follows."""
