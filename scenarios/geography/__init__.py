"""Districts, the networks that join them, and the placing of rows in them."""
