"""The URLconf, the WSGI application and the HTTP server."""
