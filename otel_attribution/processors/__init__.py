"""The live path: assembling, holding and releasing spans."""
