"""One JPEG 2000 image: opening, decoding and encoding."""
