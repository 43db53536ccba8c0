"""Reads a kernel's machine code, and walks it for a sample of blocks. Nothing here knows a card's speed."""
