"""Local implementations of the cloud services that have no server to install."""
