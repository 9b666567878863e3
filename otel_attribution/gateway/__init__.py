"""The OTLP gateway: the span processor's pipeline, fed from the network.

http_receiver, grpc_receiver ─► admission ─► queue ─► pipeline ─► forwarding ─► backend
                                    └─► relay (logs and metrics) ──────────────────┘
"""
