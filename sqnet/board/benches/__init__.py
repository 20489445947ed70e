"""The world around each simulated top, for cocotb: it touches only the outer pins."""
