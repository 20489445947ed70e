"""TFLite files, float and 8-bit."""
