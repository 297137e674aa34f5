"""Exported programs as `.pt2` files that load without the script that made them."""
