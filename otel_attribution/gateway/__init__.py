"""The OTLP gateway: the span processor's pipeline, fed from the network.

http_door, grpc_door ─► intake ─► feeding ─► pipeline ─► forwarding ─► backend
                          └────────── logs and metrics ──────────────────┘
"""
