"""What runs in the browser. Plain JavaScript, so that a replay file needs no library."""
