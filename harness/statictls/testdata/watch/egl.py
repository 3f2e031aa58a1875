"""Loads libEGL, then the libraries named in the arguments, and then libEGL's driver, Mesa."""
import ctypes
import sys

egl = ctypes.CDLL("libEGL.so.1")
for name in sys.argv[1:]:
    ctypes.CDLL(name)

if not egl.eglGetDisplay(None):
    # libEGL hides the loader's error, so repeat the load to show it.
    ctypes.CDLL("libEGL_mesa.so.0")
    sys.exit(1)
