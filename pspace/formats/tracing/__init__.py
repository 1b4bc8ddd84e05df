"""Operations on tensors, folded exactly into a network. The ONNX, Keras and PyTorch readers share them."""
