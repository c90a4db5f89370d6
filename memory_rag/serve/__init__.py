"""The HTTP and MCP servers. Each needs its own extra, so nothing is imported here."""
