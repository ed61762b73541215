"""One module a command. Each defines ``command`` and imports its work only when called."""
