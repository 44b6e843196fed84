"""Arrays on the device, and the launchers that pick a variant and a grid for each shader."""
