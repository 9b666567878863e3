"""Other ways to set the processor up: `instrument()`, zero code, and the exporter adapter."""
