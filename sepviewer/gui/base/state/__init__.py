"""The state of each step. Setting a field emits `events.<field>`. Nothing here knows Qt."""
