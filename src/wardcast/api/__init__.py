"""The Python API. It starts no server and writes no file."""
