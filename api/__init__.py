"""The REST API, the webhook and the dashboard."""
