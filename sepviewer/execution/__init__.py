"""Threads, memory budgets, progress and cancelling."""
