"""A stored model as one ONNX file, which decides as `evenhand predict` does and needs only onnxruntime."""
