"""The Flask application: the API that workers use, the public page, and the dashboard."""
