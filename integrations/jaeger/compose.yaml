# Jaeger for one machine, at http://localhost:16686. Traces are kept in memory.
name: otel-attribution-jaeger

services:
  jaeger:
    image: jaegertracing/jaeger:2.15.0
    ports:
      - 127.0.0.1:16686:16686
      - 127.0.0.1:4317:4317 # OTLP over gRPC
      - 127.0.0.1:4318:4318 # OTLP over HTTP
