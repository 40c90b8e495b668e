"""Tidying the store."""
