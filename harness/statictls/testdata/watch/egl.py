"""Loads the libraries in the arguments between libEGL and Mesa, its driver."""
import ctypes
import sys

egl = ctypes.CDLL("libEGL.so.1")
for name in sys.argv[1:]:
    ctypes.CDLL(name)

if not egl.eglGetDisplay(None):
    # libEGL hides the loader's error, so repeat the load to show it.
    ctypes.CDLL("libEGL_mesa.so.0")
    sys.exit(1)
