"""Load a taxonomy: a built-in one by its name, or a user's own from a JSON file."""

from otel_attribution.schemas.taxonomy import load_taxonomy as load_taxonomy
