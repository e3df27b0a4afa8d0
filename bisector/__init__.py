"""The domain: specs, judges, the planner, the store and reports. Private; the CLI and REST API are the interface."""
