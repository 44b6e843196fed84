"""The tape, batching and tracing. They work on values, and know nothing of `Tensor`."""
