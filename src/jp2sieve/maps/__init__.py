"""Maps of large images, and the windows that train and follow them."""
