"""How unusual each step and each run is."""
