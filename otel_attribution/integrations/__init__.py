"""Ways to set the processor up: `instrument()`, vendors, zero code and the exporter adapter."""
