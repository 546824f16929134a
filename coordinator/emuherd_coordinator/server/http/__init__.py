"""The web server. Tornado's event loop does all waiting on the network, and threads run Flask."""
