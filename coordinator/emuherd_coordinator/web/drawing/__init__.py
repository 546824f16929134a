"""Lay out the dashboard's charts."""
