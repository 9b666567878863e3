"""Download whole traces from the query APIs of Jaeger, Tempo and Phoenix."""
