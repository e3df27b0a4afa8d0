"""Everything that builds environments and runs trials."""
