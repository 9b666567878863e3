"""A scripted support desk that needs no key or network, and the tour that `demo` gives of it."""
