"""Fitting bundles. Nothing on the live path imports this package."""
