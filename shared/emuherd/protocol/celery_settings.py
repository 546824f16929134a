"""Celery's settings that both ends of the queue must share, as plain data.

A volunteer's Redis user may do nothing but pop its own queue. So nothing is declared, no result or
event is published, and a message is acknowledged by being taken. Leases decide what runs again.
"""

import os
from typing import Any

#: How long one pop waits for a message. An idle host asks Redis again this often.
POP_SECONDS = 20


def celery_settings(socket_timeout: float, connect_timeout: float) -> dict[str, Any]:
    """Return the shared settings, with timeouts in seconds.

    It also clears Celery's variables from the environment, where they would override the settings.
    """
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    return {
        "accept_content": ["json"],
        "task_serializer": "json",
        "task_ignore_result": True,
        "task_create_missing_queues": False,
        "task_publish_retry": False,
        "broker_transport_options": {
            "ack_emulation": False,
            "priority_steps": [0],
            "polling_interval": POP_SECONDS,
            "socket_timeout": socket_timeout,
            "socket_connect_timeout": connect_timeout,
            "socket_keepalive": True,
            "health_check_interval": 25,
        },
    }
