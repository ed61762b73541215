"""The engine and its rules: arrays in, arrays out, with no files, printing or plotting."""
