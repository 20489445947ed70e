"""What both back ends build from."""
