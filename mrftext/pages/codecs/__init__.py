"""One file format each: bytes on one side, pages on the other."""
