"""The sockets and the loop that make the pipeline a service."""
