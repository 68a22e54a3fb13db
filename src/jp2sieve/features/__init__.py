"""Fixed-length descriptors from the coarse resolutions and top planes, and their classifier."""
