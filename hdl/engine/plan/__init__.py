"""An engine worked out to the cycle and to the cell, with no hardware built."""
