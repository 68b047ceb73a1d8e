"""What the integration tests share: streams, shells, datasets and servers."""
