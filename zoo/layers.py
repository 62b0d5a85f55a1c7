"""The layers, for people who build their own networks."""

from zoo_layers import *  # noqa: F403
from zoo_layers import __all__ as __all__
