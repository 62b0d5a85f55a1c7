"""`zoo compress`: choosing among input size, channel pruning and grouping by measured latency."""

TOOLS = ("size", "channels", "groups")
