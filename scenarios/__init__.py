"""Files in, a validated scenario out."""
