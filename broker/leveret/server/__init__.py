"""Settings, listeners, alarms, starting and stopping: where the core meets the machine."""
