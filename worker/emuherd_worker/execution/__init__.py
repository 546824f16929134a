"""Run one job at a time in a child process, within limits of time and memory."""
