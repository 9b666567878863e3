"""The VAE in torch: its layers, its training loop and its export to ONNX."""
