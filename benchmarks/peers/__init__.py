"""The peers as sides of the speed benchmark. They are imported only in their own virtual environment."""
