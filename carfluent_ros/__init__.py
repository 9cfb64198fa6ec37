"""Read other cars' intentions from a camera: doors, hoods, trunks and blinkers."""

from pkgutil import extend_path

# colcon generates the `msg` subpackage in another folder than a source checkout's.
__path__ = extend_path(__path__, __name__)
__version__ = "0.5.0"
