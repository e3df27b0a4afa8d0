"""REST routes. Each parses, calls the domain, and presents."""
