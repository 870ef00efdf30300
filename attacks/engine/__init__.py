"""All torch code. Images are float32 tensors of shape (N, 3, H, W), in grey levels."""
