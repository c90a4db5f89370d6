"""The HTTP and MCP doors. Each needs its own extra, so nothing is imported here."""
