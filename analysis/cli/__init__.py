"""The command line. Each command is a thin call of a public function."""
