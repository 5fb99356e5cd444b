"""Models as ONNX graphs, which run without padless or PyTorch."""
