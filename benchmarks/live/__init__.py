"""What the benchmarks of the live path share: the loads, and an app that plays them."""
