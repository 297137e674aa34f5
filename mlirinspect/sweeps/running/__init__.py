"""Hands a sweep's jobs to local processes or to a cluster."""
