"""The tape, batching and donation. They work on values, and know nothing of `Tensor`."""
