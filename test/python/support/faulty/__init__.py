"""For each fault that an H100 can show, a graph that shows it and the inputs that trigger it."""

from . import arrangements, attention, layouts, variants
from .registry import FATAL, FAULTY, REFUSED, WRONG

__all__ = ["FATAL", "FAULTY", "REFUSED", "WRONG", "arrangements", "attention", "layouts", "variants"]
