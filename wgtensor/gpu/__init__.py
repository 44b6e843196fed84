"""The device: adapter, buffer pool, command stream and shaders. It knows nothing of shapes."""
