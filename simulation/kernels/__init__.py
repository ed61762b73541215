"""What compiled code is made of: decorators, lanes, random streams and count samplers."""
