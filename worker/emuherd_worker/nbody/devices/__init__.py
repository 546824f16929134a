"""The two kinds of `Device`, and how a run gets one."""
