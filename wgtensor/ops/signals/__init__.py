"""Short-time Fourier transforms and their windows, and what they share with `wgtensor.fft`."""
