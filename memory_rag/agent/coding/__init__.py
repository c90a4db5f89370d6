"""Memory for a coding agent, which tells of each event of its sessions through a hook."""
