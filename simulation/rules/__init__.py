"""The built-in rules, one folder a method, each with its fit beside it."""
