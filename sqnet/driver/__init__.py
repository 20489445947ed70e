"""The drivers for sqnet's boards. Each board's design folder has a copy, ``sqnet_driver``.

They run under Python 3.8 or later, with nothing but numpy and either pynq or pyserial.
"""

from .accelerator import Accelerator
from .board import BoardError
from .serial_board import SerialBoard

__all__ = ["Accelerator", "BoardError", "SerialBoard"]
