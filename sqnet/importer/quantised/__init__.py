"""Models that come quantised: the builder of their graphs, and the readers of QDQ and QONNX."""
